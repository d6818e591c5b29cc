package cuhandle;

import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.Comparator;

/** Runs the methods whose names begin with "test" in the classes that it is given. Each must leave nothing behind. */
final class RunTests {
    private RunTests() { }

    public static void main(String[] classes) throws ReflectiveOperationException {
        for (String name : classes) {
            Method[] tests = Arrays.stream(Class.forName("cuhandle." + name).getDeclaredMethods())
                .filter(method -> method.getName().startsWith("test"))
                .sorted(Comparator.comparing(Method::getName))
                .toArray(Method[]::new);
            Checks.equal(true, tests.length > 0);
            for (Method test : tests) {
                System.out.println(name + "." + test.getName());
                test.invoke(null);
                Checks.collectUntil(RunTests::onlyFixturesAreLeft);
                Checks.equal(0L, Simulator.violations());
            }
        }
    }

    private static boolean onlyFixturesAreLeft() {
        Cuhandle.flush(-1);
        return Cuhandle.liveCount(Kind.ANY) == Cuhandle.liveCount(Kind.CONTEXT) + Cuhandle.liveCount(Kind.HOST);
    }
}
