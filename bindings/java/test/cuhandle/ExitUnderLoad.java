package cuhandle;

import java.util.concurrent.CountDownLatch;

/**
 * Ends while threads queue work, the driver and the library call back, and the collector releases. With an argument
 * it exits with that status, and otherwise returns from main, which destroys the JVM before the process ends.
 */
final class ExitUnderLoad {
    private static final int ROUNDS = 200;
    private static final CountDownLatch HOST_FUNCTIONS = new CountDownLatch(ROUNDS);
    private static final CountDownLatch OWNERS = new CountDownLatch(ROUNDS);

    private ExitUnderLoad() { }

    public static void main(String[] status) throws InterruptedException {
        Thread.setDefaultUncaughtExceptionHandler((thread, thrown) -> {
            thrown.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        Thread.ofPlatform().daemon().start(ExitUnderLoad::work);
        Thread.ofPlatform().daemon().start(ExitUnderLoad::work);
        Thread.startVirtualThread(ExitUnderLoad::work);
        HOST_FUNCTIONS.await();
        OWNERS.await();
        System.gc();
        if (status.length > 0) {
            System.exit(Integer.parseInt(status[0]));
        }
    }

    private static void work() {
        Stream stream = Checks.newStream();
        try {
            for (int round = 1;; round++) {
                DevicePtr.alloc(stream, 256).fill(0, 256, (byte) 1, stream);
                stream.launchHostFunction(HOST_FUNCTIONS::countDown);
                try (Owner owner = Owner.create(null, OWNERS::countDown)) {
                    stream.hold(owner);
                }
                if (round % 50 == 0) {
                    Futures.of(stream).join();
                }
            }
        } catch (CudaException failure) {
            // Daemon threads run on while the process ends.
            Checks.equal(Status.CUDA_ERROR_DEINITIALIZED, failure.status());
        }
    }
}
