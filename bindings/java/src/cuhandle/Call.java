package cuhandle;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SegmentAllocator;
import java.lang.ref.Reference;
import java.util.ArrayList;
import java.util.List;
import java.util.function.LongFunction;
import java.util.stream.LongStream;

/** What one call of the library needs while it runs: temporary memory, and objects that must stay alive. */
final class Call implements SegmentAllocator, AutoCloseable {
    /** Enough for any value that a kernel takes. */
    private static final long ARGUMENT_ALIGNMENT = 16;

    static {
        if (Raw.cuh_version() < Cuhandle.VERSION) {
            throw new UnsatisfiedLinkError("the library is older than the description that this was made from");
        }
        // Linking can block, which a virtual thread must not do between a failure and its message.
        Raw.cuh_error_message(0, MemorySegment.NULL, 0);
    }

    private final boolean leaf;
    private final List<Runnable> afterwards = new ArrayList<>();
    private Arena arena;
    private boolean succeeded;
    private Throwable thrownByCallback;

    private Call(boolean leaf) {
        this.leaf = leaf;
    }

    static Call ordinary() {
        return new Call(false);
    }

    /** Its temporaries are on the Java heap. */
    static Call leaf() {
        return new Call(true);
    }

    static <T> List<T> list(long count, LongFunction<T> element) {
        return LongStream.range(0, count).mapToObj(element).toList();
    }

    @Override
    public MemorySegment allocate(long size, long alignment) {
        if (leaf) {
            return MemorySegment.ofArray(new long[Math.toIntExact(Math.ceilDiv(size, Long.BYTES))]).asSlice(0, size);
        }
        return arena().allocate(size, alignment);
    }

    private Arena arena() {
        if (arena == null) {
            arena = Arena.ofConfined();
        }
        return arena;
    }

    long handle(Resource resource) {
        if (resource == null) {
            return 0;
        }
        // Otherwise the collector could release it once its value has been read.
        afterwards.add(() -> Reference.reachabilityFence(resource));
        return resource.value();
    }

    /** For a call that takes the reference unless it fails. */
    long consume(Resource resource) {
        if (resource == null) {
            return 0;
        }
        long value = resource.take();
        unlessSuccessful(() -> resource.putBack(value));
        return value;
    }

    MemorySegment handles(List<? extends Resource> resources) {
        if (resources == null) {
            return MemorySegment.NULL;
        }
        return allocateFrom(JAVA_LONG, resources.stream().mapToLong(this::handle).toArray());
    }

    MemorySegment string(String text) {
        if (text != null && text.indexOf('\0') >= 0) {
            throw new IllegalArgumentException("a C string cannot contain NUL");
        }
        return text == null ? MemorySegment.NULL : allocateFrom(text);
    }

    MemorySegment input(MemorySegment bytes) {
        return bytes == null || bytes.isNative() ? Native.pointer(bytes) : allocate(bytes.byteSize()).copyFrom(bytes);
    }

    MemorySegment output(MemorySegment bytes) {
        if (bytes != null && bytes.isReadOnly()) {
            throw new IllegalArgumentException("an output cannot be read-only");
        }
        // It is copied both ways, since a call may leave gaps as they were.
        MemorySegment given = input(bytes);
        if (bytes != null && !bytes.isNative()) {
            afterwards.add(() -> bytes.copyFrom(given));
        }
        return given;
    }

    /** An array of pointers to copies of a kernel's arguments. */
    MemorySegment arguments(List<MemorySegment> values) {
        if (values == null || values.isEmpty()) {
            return MemorySegment.NULL;
        }
        MemorySegment pointers = allocate(ADDRESS, values.size());
        long index = 0;
        for (MemorySegment value : values) {
            MemorySegment copy = arena().allocate(value.byteSize(), ARGUMENT_ALIGNMENT).copyFrom(value);
            pointers.setAtIndex(ADDRESS, index++, copy);
        }
        return pointers;
    }

    /** A keep-alive. {@code action} runs once this call has ended and the library has let go of it too. */
    long owner(Runnable action) {
        Owner owner;
        try {
            owner = Jvm.owner(action);
        } catch (CudaException failure) {
            action.run();
            throw failure;
        }
        afterwards.add(owner::close);
        return owner.value();
    }

    /** A keep-alive for memory of an automatic arena, which also holds the caller's keep-alive, if there is one. */
    long keep(MemorySegment memory, Handle keepAlive) {
        Handle held = keepAlive == null ? null : Cuhandle.retain(keepAlive);
        return owner(() -> {
            Reference.reachabilityFence(memory);
            Cuhandle.releaseDeferred(held);
        });
    }

    /** The user pointer for callbacks that run inside this call, which throws what they throw. */
    long during(Object... functions) {
        long user = Callbacks.add(functions, thrown -> thrownByCallback = thrown);
        afterwards.add(() -> Callbacks.remove(user));
        return user;
    }

    long untilCalled(Object... functions) {
        long user = Callbacks.add(functions);
        unlessSuccessful(() -> Callbacks.remove(user));
        return user;
    }

    long untilReplaced(String function, Object... functions) {
        long user = untilCalled(functions);
        afterwards.add(() -> {
            if (succeeded) {
                Callbacks.replace(function, user);
            }
        });
        return user;
    }

    private void unlessSuccessful(Runnable undo) {
        afterwards.add(() -> {
            if (!succeeded) {
                undo.run();
            }
        });
    }

    void check(int status) {
        if (thrownByCallback != null) {
            throw Native.unchecked(thrownByCallback);
        }
        CudaException.check(status);
        succeeded = true;
    }

    @Override
    public void close() {
        try {
            afterwards.forEach(Runnable::run);
        } finally {
            if (arena != null) {
                arena.close();
            }
        }
    }
}
