package cuhandle;

import java.lang.ref.Cleaner;
import java.util.concurrent.atomic.AtomicLong;

/**
 * One reference to a handle, which {@link #close} or the garbage collector releases. Objects need no references to
 * each other, and may be closed in any order, on any thread.
 */
public abstract class Resource implements AutoCloseable {
    private static final Cleaner CLEANER = Cleaner.create();

    private final AtomicLong handle;
    private final Cleaner.Cleanable cleanable;

    Resource(long value) {
        // The action must not refer to this object, or it would never be collected.
        AtomicLong shared = new AtomicLong(value);
        handle = shared;
        cleanable = CLEANER.register(this, () -> release(shared));
    }

    private static void release(AtomicLong handle) {
        long value = handle.getAndSet(Cuhandle.CLOSED_HANDLE);
        if (value != Cuhandle.CLOSED_HANDLE) {
            CudaException.check(Raw.cuh_release(value));
        }
    }

    /** The C handle, which is the same for all the objects of one resource, or CLOSED_HANDLE. */
    public final long value() {
        return handle.get();
    }

    /** Releases the reference. After that, calls that take this object fail with ERROR_INVALID_HANDLE. */
    @Override
    public final void close() {
        cleanable.clean();
    }

    /** Takes the reference out, so that no other thread can release it too. */
    final long take() {
        return handle.getAndSet(Cuhandle.CLOSED_HANDLE);
    }

    final void putBack(long value) {
        handle.compareAndSet(Cuhandle.CLOSED_HANDLE, value);
    }

    abstract Resource ofSameClass(long value);

    /** An object for a reference that has just been added. */
    @SuppressWarnings("unchecked")
    static <T extends Resource> T another(T first, long value) {
        return (T) first.ofSameClass(value);
    }
}
