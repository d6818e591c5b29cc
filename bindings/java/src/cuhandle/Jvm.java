package cuhandle;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import java.util.function.LongFunction;

/** The JVM as the library's host: a thread takes the tokens that come back, and callbacks stop at shutdown. */
final class Jvm {
    private static final long DETACH_TIMEOUT_MS = 5000;
    private static final Host HOST = Host.create();
    private static final AtomicLong TOKENS = new AtomicLong();
    private static final Map<Long, Consumer<Status>> WAITING = new ConcurrentHashMap<>();
    private static volatile boolean callbacksWithoutHost;

    static {
        Thread.ofPlatform().daemon().name("cuhandle-tokens").start(Jvm::dispatch);
        try {
            Runtime.getRuntime().addShutdownHook(new Thread(Jvm::stopCallbacks, "cuhandle-shutdown"));
        } catch (IllegalStateException shuttingDown) {
            stopCallbacks();
        }
    }

    private Jvm() { }

    static long host() {
        return HOST.value();
    }

    static void expectCallbacksWithoutHost() {
        callbacksWithoutHost = true;
    }

    /** An owner, after whose last release {@code action} runs. It must not block. */
    static Owner owner(Runnable action) {
        return withToken(status -> action.run(), HOST::tokenOwner);
    }

    /** Runs {@code action}, which must not block, when the work that is now on {@code stream} has ended. */
    static void after(Stream stream, Consumer<Status> action) {
        withToken(action, token -> {
            HOST.notifyHost(stream, token);
            return null;
        });
    }

    private static <T> T withToken(Consumer<Status> action, LongFunction<T> handOver) {
        long token = TOKENS.incrementAndGet();
        WAITING.put(token, action);
        try {
            return handOver.apply(token);
        } catch (RuntimeException failure) {
            WAITING.remove(token);
            throw failure;
        }
    }

    private static void dispatch() {
        while (true) {
            Host.WaitResult came = HOST.waitHost(-1);
            WAITING.remove(came.token()).accept(came.status());
        }
    }

    /** A native thread that enters a JVM which has been destroyed crashes the process. */
    private static void stopCallbacks() {
        // Such callbacks run at releases, which from now on only queue.
        if (callbacksWithoutHost) {
            Cuhandle.deferBegin();
        }
        HOST.detach(DETACH_TIMEOUT_MS);
    }
}
