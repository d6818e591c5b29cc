package cuhandle;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.util.Arrays;

/** Asks the simulated driver what has happened, and holds its streams back. */
@SuppressWarnings("restricted")
final class Simulator {
    private static final SymbolLookup CONTROL =
        SymbolLookup.libraryLookup(System.getenv("CUHANDLE_DRIVER"), Arena.global());

    private Simulator() { }

    private static Object call(MemorySegment function, MemoryLayout result, Object... arguments) {
        MemoryLayout[] layouts = Arrays.stream(arguments)
            .map(each -> each instanceof MemorySegment ? ADDRESS : each instanceof Long ? JAVA_LONG : JAVA_INT)
            .toArray(MemoryLayout[]::new);
        try {
            FunctionDescriptor descriptor = FunctionDescriptor.of(result, layouts);
            return Linker.nativeLinker().downcallHandle(function, descriptor).invokeWithArguments(arguments);
        } catch (Throwable thrown) {
            throw Native.unchecked(thrown);
        }
    }

    private static Object control(String name, MemoryLayout result, Object... arguments) {
        return call(CONTROL.find(name).orElseThrow(), result, arguments);
    }

    /** Calls the driver as a user of the binding would, with no loader. */
    static void driver(String name, Object... arguments) {
        Checks.equal(0, call(Cuhandle.driverProcAddress(name, 12000), JAVA_INT, arguments));
    }

    static long live(String kind) {
        return (long) control("cuhsim_live_count", JAVA_LONG, Arena.ofAuto().allocateFrom(kind));
    }

    static long violations() {
        return (long) control("cuhsim_violation_count", JAVA_LONG, 0);
    }

    /** Work queued from now on waits until the result has been run. */
    static Runnable hold(Stream stream) {
        MemorySegment hold = Arena.ofAuto().allocate(JAVA_LONG);
        Checks.equal(0, control("cuhsim_stream_hold", JAVA_INT, stream.raw(), hold));
        return () -> Checks.equal(0, control("cuhsim_stream_resume", JAVA_INT, hold.get(JAVA_LONG, 0)));
    }
}
