package cuhandle;

import static cuhandle.Checks.equal;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.lang.reflect.Proxy;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Set;

/** Every function has a method. */
final class CoverageTest {
    private static final int FUNCTIONS = Integer.getInteger("functions");

    private CoverageTest() { }

    private static List<Method> methods() throws Exception {
        List<Method> methods = new ArrayList<>();
        try (var files = Files.list(Path.of(System.getProperty("generated")))) {
            for (Path file : files.toList()) {
                Class<?> type = Class.forName("cuhandle." + file.getFileName().toString().replace(".java", ""));
                if (type == Cuhandle.class || Handle.class.isAssignableFrom(type)) {
                    methods.addAll(List.of(type.getDeclaredMethods()));
                }
            }
        }
        methods.removeIf(method -> !Modifier.isPublic(method.getModifiers()));
        return methods;
    }

    private static Object sample(Class<?> type) throws ReflectiveOperationException {
        if (Resource.class.isAssignableFrom(type)) {
            Class<?> concrete = type == Resource.class ? Handle.class : type;
            return concrete.getDeclaredConstructor(long.class).newInstance(Cuhandle.CLOSED_HANDLE);
        } else if (type.isPrimitive()) {
            return java.lang.reflect.Array.get(java.lang.reflect.Array.newInstance(type, 1), 0);
        } else if (type == MemorySegment.class) {
            return Arena.ofAuto().allocate(256, 8);
        } else if (type == List.class) {
            return List.of();
        } else if (type.isInterface()) {
            return Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, (proxy, method, in) -> null);
        }
        return type.isRecord() ? type.getConstructor(int.class).newInstance(0) : type.getConstructor().newInstance();
    }

    static void testEveryFunctionLinksAndHasAMethod() throws Exception {
        Class<?>[] nest = Raw.class.getNestMembers();
        for (Class<?> linked : nest) {
            Class.forName(linked.getName());
        }
        equal(FUNCTIONS, nest.length - 1);
        equal(FUNCTIONS, methods().size());
    }

    static void testEveryMethodOfAClosedObjectFails() throws Exception {
        // A call may look at its other arguments first.
        Set<Status> refusals = Set.of(Status.ERROR_INVALID_HANDLE, Status.ERROR_INVALID_ARGUMENT);
        List<Method> methods = methods();
        methods.removeIf(method -> Modifier.isStatic(method.getModifiers())
            && (method.getDeclaringClass() == Cuhandle.class
                || Arrays.stream(method.getParameterTypes()).noneMatch(Resource.class::isAssignableFrom)));
        equal(true, methods.size() > FUNCTIONS / 2);
        for (Method method : methods) {
            List<Object> arguments = new ArrayList<>();
            for (Class<?> type : method.getParameterTypes()) {
                arguments.add(sample(type));
            }
            try {
                method.invoke(sample(method.getDeclaringClass()), arguments.toArray());
                throw new AssertionError(method + " succeeded");
            } catch (InvocationTargetException thrown) {
                if (!(thrown.getCause() instanceof CudaException failure && refusals.contains(failure.status()))) {
                    throw new AssertionError(method.toString(), thrown.getCause());
                }
            }
        }
    }
}
