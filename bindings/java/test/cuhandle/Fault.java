package cuhandle;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;

/** A future fails after a kernel's fault. That ends the context, so this has a process of its own. */
final class Fault {
    private Fault() { }

    public static void main(String[] arguments) {
        Cuhandle.logSetLevel(LogLevel.OFF);
        Stream stream = Checks.newStream();
        Kernel fault = Module.load(Checks.CONTEXT, Checks.PTX).kernel("fault");
        Runnable resume = Simulator.hold(stream);
        fault.launch(stream, null, null, null);
        CompletableFuture<Void> future = Futures.of(stream);
        resume.run();

        CudaException cause = (CudaException) Checks.thrown(CompletionException.class, future::join).getCause();
        Checks.equal(Status.CUDA_ERROR_LAUNCH_FAILED, cause.status());
        Checks.fails(cause.status(), stream::query);
    }
}
