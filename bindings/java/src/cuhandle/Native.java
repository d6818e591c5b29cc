package cuhandle;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;

/** The library, and every use of the Foreign Function API that Java cannot check. */
@SuppressWarnings("restricted")
final class Native {
    private static final Linker LINKER = Linker.nativeLinker();
    private static final SymbolLookup LIBRARY =
        SymbolLookup.libraryLookup(System.getProperty("cuhandle.library", "libcuhandle.so.0"), Arena.global());

    private Native() { }

    /** A leaf call stays in Java's thread state, which is faster, and may point into the Java heap. */
    static MethodHandle link(String name, FunctionDescriptor descriptor, boolean leaf) {
        MemorySegment address = LIBRARY.find(name).orElseThrow(() -> new UnsatisfiedLinkError(name));
        return leaf
            ? LINKER.downcallHandle(address, descriptor, Linker.Option.critical(true))
            : LINKER.downcallHandle(address, descriptor);
    }

    /** A C function that calls the method {@code enter} of the class that made {@code lookup}. It is never freed. */
    static MemorySegment upcall(MethodHandles.Lookup lookup, FunctionDescriptor descriptor) {
        try {
            MethodHandle target = lookup.findStatic(lookup.lookupClass(), "enter", descriptor.toMethodType());
            return LINKER.upcallStub(target, descriptor, Arena.global());
        } catch (ReflectiveOperationException missing) {
            throw new LinkageError("a stub has no such method", missing);
        }
    }

    static MemorySegment pointer(MemorySegment segment) {
        return segment == null ? MemorySegment.NULL : segment;
    }

    static MemorySegment sized(MemorySegment pointer, long size) {
        return pointer.reinterpret(size);
    }

    static MemorySegment copy(MemorySegment pointer, long size) {
        return MemorySegment.ofArray(sized(pointer, size).toArray(ValueLayout.JAVA_BYTE));
    }

    static String string(MemorySegment pointer) {
        return sized(pointer, Long.MAX_VALUE).getString(0);
    }

    static RuntimeException unchecked(Throwable thrown) {
        if (thrown instanceof Error error) {
            throw error;
        }
        return thrown instanceof RuntimeException exception ? exception : new IllegalStateException(thrown);
    }
}
