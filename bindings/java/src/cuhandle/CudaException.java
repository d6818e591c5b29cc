package cuhandle;

/** A status other than OK, the library's or the driver's. A callback throws it to return that status. */
public final class CudaException extends RuntimeException {
    private static final long serialVersionUID = 1L;

    private final int code;

    public CudaException(Status status, String message) {
        super(message);
        code = status.value();
    }

    public Status status() {
        return new Status(code);
    }

    /** The library keeps the message by OS thread, so a virtual thread must not block between the call and this. */
    static void check(int code) {
        if (code != Status.OK.value()) {
            Status status = new Status(code);
            throw new CudaException(status, Cuhandle.errorMessage(status));
        }
    }
}
