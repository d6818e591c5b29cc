package cuhandle;

import java.util.concurrent.CompletableFuture;

/** Waiting for a stream without occupying an OS thread. */
public final class Futures {
    private Futures() { }

    /**
     * Completes when the work queued so far is done, or fails with a {@link CudaException} if a kernel's fault or a
     * reset has ended that work. Dependent stages run on a virtual thread, so they may block.
     */
    public static CompletableFuture<Void> of(Stream stream) {
        CompletableFuture<Void> future = new CompletableFuture<>();
        Jvm.after(stream, status -> Thread.startVirtualThread(() -> {
            if (status.equals(Status.OK)) {
                future.complete(null);
            } else {
                future.completeExceptionally(new CudaException(status, "the stream's work ended with " + status));
            }
        }));
        return future;
    }
}
