package cuhandle;

import static cuhandle.Checks.bytesOf;
import static cuhandle.Checks.contains;
import static cuhandle.Checks.equal;
import static cuhandle.Checks.fails;
import static cuhandle.Checks.newStream;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/** Futures and virtual threads. */
final class ThreadsTest {
    private static final int THREADS = 200;

    private ThreadsTest() { }

    static void testAFutureWaitsForItsOwnStreamOnly() {
        Stream held = newStream();
        Runnable resume = Simulator.hold(held);
        CompletableFuture<Void> future = Futures.of(held);
        Futures.of(newStream()).join();
        equal(false, future.isDone());
        resume.run();
        future.join();
        equal(true, held.query());
    }

    static void testAStageThatBlocksHoldsUpNoOtherFuture() {
        Stream stream = newStream();
        Runnable resume = Simulator.hold(stream);
        CompletableFuture<Boolean> nested = Futures.of(stream).thenApply(done -> {
            Futures.of(stream).join();
            return Thread.currentThread().isVirtual();
        });
        resume.run();
        equal(true, nested.join());
    }

    static void testACapturingStreamHasNoFuture() {
        Stream stream = newStream();
        stream.beginCapture(CaptureMode.RELAXED);
        fails(Status.ERROR_CAPTURING, () -> Futures.of(stream));
        equal(0, stream.endCapture().nodes().size());
    }

    /** All of them wait at once, so none can have kept its carrier thread. */
    static void testVirtualThreadsWaitForAStreamTogether() throws Exception {
        Stream gate = newStream();
        Runnable resume = Simulator.hold(gate);
        CountDownLatch waiting = new CountDownLatch(THREADS);
        List<Future<byte[]>> results = new ArrayList<>();
        try (ExecutorService threads = Executors.newVirtualThreadPerTaskExecutor()) {
            for (int number = 0; number < THREADS; number++) {
                int own = number;
                results.add(threads.submit(() -> captureAndWait(own, gate, waiting)));
            }
            waiting.await();
            resume.run();
        }
        for (int number = 0; number < THREADS; number++) {
            equal(new byte[] {(byte) number}, results.get(number).get());
        }
    }

    private static byte[] captureAndWait(int number, Stream gate, CountDownLatch waiting) {
        Stream stream = newStream();
        DevicePtr buffer = DevicePtr.alloc(stream, 1);
        CompletableFuture<Void> done;
        try {
            // A relaxed capture may end on another OS thread, which a yield can bring about.
            stream.beginCapture(CaptureMode.RELAXED);
            Thread.yield();
            buffer.fill(0, 1, (byte) number, stream);
            int absent = 1000 + number;
            contains(fails(Status.CUDA_ERROR_INVALID_DEVICE, () -> Context.primary(absent)), "device " + absent);
            Thread.yield();
            GraphExec exec = stream.endCapture().instantiate(InstantiateFlags.NONE);
            stream.waitStream(gate);
            exec.launch(stream);
            done = Futures.of(stream);
        } finally {
            waiting.countDown();
        }
        done.join();
        return bytesOf(buffer, stream);
    }
}
