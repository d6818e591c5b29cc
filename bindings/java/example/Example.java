import cuhandle.CaptureMode;
import cuhandle.Context;
import cuhandle.DevicePtr;
import cuhandle.Futures;
import cuhandle.Graph;
import cuhandle.GraphExec;
import cuhandle.InstantiateFlags;
import cuhandle.Stream;
import cuhandle.StreamFlags;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;

/** Fills a buffer through a graph, and prints it. What it does not close is left to the garbage collector. */
public final class Example {
    private Example() { }

    public static void main(String[] arguments) {
        Stream stream = Stream.create(Context.primary(0), StreamFlags.NON_BLOCKING, 0);
        byte[] bytes = new byte[4];
        DevicePtr buffer = DevicePtr.alloc(stream, bytes.length);

        stream.beginCapture(CaptureMode.RELAXED);
        buffer.fill(0, bytes.length, (byte) 7, stream);
        try (Graph graph = stream.endCapture(); GraphExec exec = graph.instantiate(InstantiateFlags.NONE)) {
            exec.launch(stream);
        }

        Futures.of(stream).join();
        buffer.read(0, MemorySegment.ofArray(bytes), stream);
        System.out.println(Arrays.toString(bytes));
    }
}
