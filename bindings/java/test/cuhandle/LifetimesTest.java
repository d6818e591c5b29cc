package cuhandle;

import static cuhandle.Checks.CONTEXT;
import static cuhandle.Checks.bytesOf;
import static cuhandle.Checks.collectUntil;
import static cuhandle.Checks.equal;
import static cuhandle.Checks.fails;
import static cuhandle.Checks.newStream;
import static cuhandle.Checks.thrown;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.ref.WeakReference;
import java.util.concurrent.atomic.AtomicInteger;

/** Closing and collecting objects. */
final class LifetimesTest {
    private LifetimesTest() { }

    static void testTheCollectorDestroysWhatWasNotClosed() {
        Graph graph = Graph.create(CONTEXT);
        equal(1L, Simulator.live("graph"));
        equal(Kind.GRAPH, graph.kind());
        graph = null;
        collectUntil(() -> Simulator.live("graph") == 0);
    }

    static void testClosingTwiceTakesNoOtherObjectsReference() {
        Graph first = Graph.create(CONTEXT);
        Graph second = Cuhandle.retain(first);
        equal(first.value(), second.value());
        first.close();
        first.close();
        fails(Status.ERROR_INVALID_HANDLE, first::nodes);
        equal(0, second.nodes().size());
        second.close();
        Cuhandle.flush(-1);
        equal(0L, Simulator.live("graph"));
    }

    static void testAClosedObjectIsNotAnAbsentOne() {
        Stream closed = newStream();
        closed.close();
        fails(Status.ERROR_INVALID_HANDLE, () -> DevicePtr.allocSync(CONTEXT, closed, 16));
        equal(16L, DevicePtr.allocSync(CONTEXT, null, 16).size());
    }

    static void testACallTakesAReferenceOnlyIfItSucceeds() {
        Stream stream = newStream();
        DevicePtr buffer = DevicePtr.alloc(stream, 16);
        fails(Status.ERROR_INVALID_ARGUMENT, () -> buffer.releaseOn(stream, new OrderingFlags(64)));
        equal(16L, buffer.size());
        buffer.releaseOn(stream, OrderingFlags.NONE);
        equal(Cuhandle.CLOSED_HANDLE, buffer.value());
    }

    static void testCollectionDuringACapture() {
        for (CaptureMode mode : new CaptureMode[] {CaptureMode.GLOBAL, CaptureMode.THREAD_LOCAL, CaptureMode.RELAXED}) {
            Stream stream = newStream();
            DevicePtr result = DevicePtr.alloc(stream, 2);
            // Freeing these on the spot would void the capture.
            Handle[] garbage = {DevicePtr.allocSync(CONTEXT, null, 64), DevicePtr.allocPinned(CONTEXT, null, 64), null};
            stream.beginCapture(mode);
            garbage[2] = filledAndCopied(result, stream);
            long[] values = {garbage[0].value(), garbage[1].value(), garbage[2].value()};
            garbage = null;
            for (long value : values) {
                collectUntil(() -> isReleased(value));
            }
            GraphExec exec = stream.endCapture().instantiate(InstantiateFlags.NONE);

            for (int launch = 0; launch < 2; launch++) {
                // This would get the temporary's memory, if the graph did not hold it.
                DevicePtr other = DevicePtr.alloc(stream, 2);
                other.fill(0, 2, (byte) 1, stream);
                result.fill(0, 2, (byte) 0, stream);
                exec.launch(stream);
                equal(new byte[] {7, 7}, bytesOf(result, stream));
                equal(new byte[] {1, 1}, bytesOf(other, stream));
            }
        }
    }

    private static DevicePtr filledAndCopied(DevicePtr result, Stream stream) {
        DevicePtr temporary = DevicePtr.alloc(stream, 2);
        temporary.fill(0, 2, (byte) 7, stream);
        result.copy(0, temporary, 0, 2, stream);
        return temporary;
    }

    private static boolean isReleased(long value) {
        return Raw.cuh_handle_kind(value, MemorySegment.ofArray(new int[1])) == Status.ERROR_INVALID_HANDLE.value();
    }

    static void testRegisteredMemoryOutlivesItsRegistration() {
        AtomicInteger ended = new AtomicInteger();
        MemorySegment memory = Arena.ofAuto().allocate(4096, 4096);
        WeakReference<MemorySegment> watched = new WeakReference<>(memory);
        DevicePtr buffer;
        try (Owner keepAlive = Owner.create(null, ended::incrementAndGet)) {
            buffer = DevicePtr.registerHost(CONTEXT, null, memory, HostRegisterFlags.PORTABLE, keepAlive);
        }
        memory = null;
        System.gc();
        equal(false, watched.refersTo(null));
        equal(0, ended.get());
        equal(1L, Simulator.live("host_registration"));

        buffer.close();
        collectUntil(() -> watched.refersTo(null) && ended.get() == 1);
        equal(0L, Simulator.live("host_registration"));

        MemorySegment moving = MemorySegment.ofArray(new byte[4096]);
        thrown(IllegalArgumentException.class,
            () -> DevicePtr.registerHost(CONTEXT, null, moving, HostRegisterFlags.NONE, null));
    }
}
