package cuhandle;

import java.lang.foreign.MemorySegment;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;

/** The tests' assertions and fixtures. */
final class Checks {
    static final Context CONTEXT = Context.primary(0);
    static final MemorySegment PTX = text("""
        .version 7.0
        .target sm_52
        .address_size 64
        .visible .entry nop(.param .u64 address, .param .u32 count) { ret; }
        .visible .entry fault() { trap; }
        """);
    private static final Duration PATIENCE = Duration.ofSeconds(60);

    private Checks() { }

    static void equal(Object expected, Object found) {
        if (!Objects.deepEquals(expected, found)) {
            throw new AssertionError("expected " + expected + ", and found " + found);
        }
    }

    static void contains(String text, String part) {
        if (!text.contains(part)) {
            throw new AssertionError("expected " + part + " in " + text);
        }
    }

    static <T extends Throwable> T thrown(Class<T> type, Runnable action) {
        try {
            action.run();
        } catch (RuntimeException thrown) {
            return type.cast(thrown);
        }
        throw new AssertionError("nothing was thrown");
    }

    /** Returns the message. */
    static String fails(Status status, Runnable action) {
        CudaException failure = thrown(CudaException.class, action);
        equal(status, failure.status());
        return failure.getMessage();
    }

    static void collectUntil(BooleanSupplier condition) {
        long deadline = System.nanoTime() + PATIENCE.toNanos();
        while (!condition.getAsBoolean()) {
            if (System.nanoTime() > deadline) {
                throw new AssertionError("it never happened; alive are:\n" + Cuhandle.report(ReportFormat.TEXT));
            }
            System.gc();
            LockSupport.parkNanos(Duration.ofMillis(5).toNanos());
        }
    }

    static Stream newStream() {
        return Stream.create(CONTEXT, StreamFlags.NON_BLOCKING, 0);
    }

    static MemorySegment text(String text) {
        return MemorySegment.ofArray(text.getBytes(StandardCharsets.UTF_8));
    }

    static byte[] bytesOf(DevicePtr buffer, Stream stream) {
        byte[] bytes = new byte[Math.toIntExact(buffer.size())];
        buffer.read(0, MemorySegment.ofArray(bytes), stream);
        return bytes;
    }
}
