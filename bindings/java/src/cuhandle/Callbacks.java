package cuhandle;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;

/** The Java callbacks that the library may call, by the number that it has as their user pointer. */
final class Callbacks {
    private static final AtomicLong NUMBERS = new AtomicLong();
    private static final Map<Long, Entry> ENTRIES = new ConcurrentHashMap<>();
    private static final Map<String, Long> LATEST = new ConcurrentHashMap<>();

    private record Entry(Object[] functions, Consumer<Throwable> onFailure) { }

    private Callbacks() { }

    /** For callbacks with no caller to throw to. */
    static long add(Object... functions) {
        return add(functions, thrown -> {
            Thread thread = Thread.currentThread();
            thread.getUncaughtExceptionHandler().uncaughtException(thread, thrown);
        });
    }

    static long add(Object[] functions, Consumer<Throwable> onFailure) {
        long user = NUMBERS.incrementAndGet();
        ENTRIES.put(user, new Entry(functions, onFailure));
        return user;
    }

    static void remove(long user) {
        ENTRIES.remove(user);
    }

    /** Removes the callbacks that {@code function} was given before these. */
    static void replace(String function, long user) {
        Long previous = LATEST.put(function, user);
        if (previous != null) {
            remove(previous);
        }
    }

    static int run(long user, Consumer<Object[]> step) {
        return run(ENTRIES.get(user), step);
    }

    static int runLast(long user, Consumer<Object[]> step) {
        return run(ENTRIES.remove(user), step);
    }

    /** An exception that left an upcall would end the JVM, so each becomes a status. */
    private static int run(Entry entry, Consumer<Object[]> step) {
        // After a fault, a host function can start just as its keep-alive goes.
        if (entry == null) {
            return Status.ERROR_INTERNAL.value();
        }
        try {
            step.accept(entry.functions());
            return Status.OK.value();
        } catch (Throwable thrown) {
            try {
                entry.onFailure().accept(thrown);
            } catch (Throwable ignored) {
                // As the JVM does with what a handler throws.
            }
            boolean hasStatus = thrown instanceof CudaException failure && !failure.status().equals(Status.OK);
            return (hasStatus ? ((CudaException) thrown).status() : Status.ERROR_INTERNAL).value();
        }
    }
}
