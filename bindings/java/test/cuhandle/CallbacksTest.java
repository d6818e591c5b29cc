package cuhandle;

import static cuhandle.Checks.CONTEXT;
import static cuhandle.Checks.bytesOf;
import static cuhandle.Checks.collectUntil;
import static cuhandle.Checks.contains;
import static cuhandle.Checks.equal;
import static cuhandle.Checks.newStream;
import static cuhandle.Checks.thrown;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.ref.WeakReference;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;

/** A callback of each lifetime runs when it should, and can be collected afterwards. */
final class CallbacksTest {
    private CallbacksTest() { }

    static void testWorkOfOurOwnReachesTheDriver() {
        Stream stream = newStream();
        DevicePtr buffer = DevicePtr.alloc(stream, 2);
        stream.submit(raw -> Simulator.driver("cuMemsetD8Async", buffer.address(), 5, 2L, raw), List.of(buffer));
        equal(new byte[] {5, 5}, bytesOf(buffer, stream));
    }

    static void testAnExceptionReachesTheCaller() {
        RuntimeException failure = new IllegalStateException();
        AtomicInteger undone = new AtomicInteger();
        Operation operation = () -> {
            throw failure;
        };
        equal(failure, thrown(IllegalStateException.class,
            () -> CONTEXT.invokeOrUndo(operation, undone::incrementAndGet, UndoFlags.NONE)));
        equal(0, undone.get());
    }

    static void testAnExceptionWithNoCallerReachesTheHandler() {
        CompletableFuture<Throwable> handled = new CompletableFuture<>();
        Thread.setDefaultUncaughtExceptionHandler((thread, thrown) -> handled.complete(thrown));
        RuntimeException failure = new IllegalStateException();
        Stream stream = newStream();
        stream.launchHostFunction(() -> {
            throw failure;
        });
        stream.synchronize();
        Thread.setDefaultUncaughtExceptionHandler(null);
        equal(failure, handled.getNow(null));
    }

    static void testAHostFunctionLastsAsLongAsItsGraph() {
        AtomicInteger calls = new AtomicInteger();
        Callback function = calls::incrementAndGet;
        WeakReference<Callback> watched = new WeakReference<>(function);
        Stream stream = newStream();
        stream.beginCapture(CaptureMode.RELAXED);
        stream.launchHostFunction(function);
        function = null;
        try (GraphExec exec = stream.endCapture().instantiate(InstantiateFlags.NONE)) {
            for (int launch = 1; launch <= 3; launch++) {
                System.gc();
                exec.launch(stream);
                stream.synchronize();
                equal(launch, calls.get());
            }
        }
        collectUntil(() -> watched.refersTo(null));
    }

    static void testAnOwnersCallbackRunsOnceAfterTheWork() {
        AtomicInteger calls = new AtomicInteger();
        Callback destroy = calls::incrementAndGet;
        WeakReference<Callback> watched = new WeakReference<>(destroy);
        Stream stream = newStream();
        Runnable resume = Simulator.hold(stream);
        try (Owner owner = Owner.create(null, destroy)) {
            stream.hold(owner);
        }
        destroy = null;
        equal(0, calls.get());
        resume.run();
        collectUntil(() -> watched.refersTo(null));
        equal(1, calls.get());
    }

    static void testAnAllocatorInJava() {
        List<Long> freed = new CopyOnWriteArrayList<>();
        Allocator allocator = new Allocator();
        allocator.allocate = size -> {
            MemorySegment address = Arena.ofAuto().allocate(JAVA_LONG);
            Simulator.driver("cuMemAlloc", address, size);
            return address.get(JAVA_LONG, 0);
        };
        allocator.deallocate = (address, size) -> {
            Simulator.driver("cuMemFree", address);
            freed.addAll(List.of(address, size));
        };
        long address;
        try (DevicePtr buffer = MemoryResource.forAllocator(CONTEXT, allocator).alloc(null, 48)) {
            address = buffer.address();
            System.gc();
        }
        Cuhandle.flush(-1);
        equal(List.of(address, 48L), freed);
    }

    static void testTheLogsCallbackLastsUntilItIsReplaced() {
        List<String> messages = new CopyOnWriteArrayList<>();
        LogCallback callback = (level, message) -> messages.add(level + " " + message);
        WeakReference<LogCallback> watched = new WeakReference<>(callback);
        Cuhandle.logSetCallback(callback);
        callback = null;
        System.gc();
        Cuhandle.torchFree(MemorySegment.ofAddress(4096), 1, 0, null);
        contains(messages.getFirst(), "ERROR ");
        Cuhandle.logSetCallback(null);
        collectUntil(() -> watched.refersTo(null));
    }
}
