package cuhandle;

import static cuhandle.Checks.CONTEXT;
import static cuhandle.Checks.PTX;
import static cuhandle.Checks.bytesOf;
import static cuhandle.Checks.contains;
import static cuhandle.Checks.equal;
import static cuhandle.Checks.fails;
import static cuhandle.Checks.newStream;
import static cuhandle.Checks.thrown;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;

/** Each form of argument and result reaches the driver, or comes back, unchanged. */
final class ValuesTest {
    private ValuesTest() { }

    static void testBytesOnAndOffTheHeap() {
        Stream stream = newStream();
        DevicePtr buffer = DevicePtr.alloc(stream, 4);
        buffer.write(0, MemorySegment.ofArray(new byte[] {1, 2, 3, 4}), stream);
        buffer.write(1, Arena.ofAuto().allocateFrom(JAVA_BYTE, (byte) 9), stream);
        buffer.fill(3, 1, (byte) 0xFE, stream);
        equal(new byte[] {1, 9, 3, (byte) 0xFE}, bytesOf(buffer, stream));

        MemorySegment copy = Arena.ofAuto().allocate(4);
        Simulator.driver("cuMemcpyDtoHAsync", copy, buffer.address(), 4L, stream.raw());
        stream.synchronize();
        equal(bytesOf(buffer, stream), copy.toArray(JAVA_BYTE));
        thrown(IllegalArgumentException.class, () -> buffer.read(0, copy.asReadOnly(), stream));
    }

    static void testFlagsEnumsAndBooleans() {
        Stream stream = newStream();
        MemorySegment flags = Arena.ofAuto().allocate(JAVA_INT);
        Simulator.driver("cuStreamGetFlags", stream.raw(), flags);
        equal(1, flags.get(JAVA_INT, 0));

        EventFlags both = Event.create(CONTEXT, EventFlags.BLOCKING_SYNC.or(EventFlags.DISABLE_TIMING)).flags();
        equal(List.of(true, false), List.of(both.has(EventFlags.DISABLE_TIMING), both.has(EventFlags.INTERPROCESS)));
        equal(32, Cuhandle.deviceGetAttribute(0, DeviceAttribute.WARP_SIZE));
        equal("STREAM", stream.kind().toString());

        Runnable resume = Simulator.hold(stream);
        equal(false, stream.query());
        resume.run();
        stream.synchronize();
        equal(true, stream.query());
    }

    static void testStructsAndSeveralOutputs() {
        ArrayShape shape = new ArrayShape();
        shape.format = Format.F32;
        shape.channels = 2;
        shape.extent[0] = 8;
        shape.extent[1] = 4;
        Array array = Array.create(CONTEXT, shape);
        equal(new Array.ExtentResult(8, 4, 0), array.extent());
        equal(new Array.FormatResult(Format.F32, 2, ArrayFlags.NONE), array.format());

        MemorySegment uuid = Arena.ofAuto().allocate(16);
        Simulator.driver("cuDeviceGetUuid", uuid, 1);
        equal(uuid.toArray(JAVA_BYTE), Cuhandle.deviceUuid(1).bytes);
    }

    static void testOutputsThatOutgrowTheirFirstBuffer() {
        Graph graph = Graph.create(CONTEXT);
        for (int length : new int[] {0, 63, 64, 65, 1000}) {
            graph.setLabel("x".repeat(length));
            equal("x".repeat(length), graph.label());
        }
        thrown(IllegalArgumentException.class, () -> graph.setLabel("a\0b"));

        List<GraphNode> chain = new ArrayList<>(List.of(graph.addEmpty(List.of())));
        while (chain.size() < 100) {
            chain.add(graph.addEmpty(List.of(chain.getLast())));
        }
        equal(values(chain), values(graph.nodes()));
        // The values are those of the chain only while that is alive.
        chain.forEach(GraphNode::close);
    }

    private static List<Long> values(List<GraphNode> nodes) {
        return nodes.stream().map(GraphNode::value).sorted().toList();
    }

    static void testLinkingAndLaunching() {
        Linker linker = Linker.create(CONTEXT);
        linker.add(LinkInput.PTX, PTX, null);
        MemorySegment cubin = linker.complete();
        linker.close();
        Kernel kernel = Library.load(cubin).kernel("nop");
        equal(List.of(8L, 4L), kernel.parameters(CONTEXT));

        Stream stream = newStream();
        DevicePtr buffer = DevicePtr.alloc(stream, 4);
        List<MemorySegment> arguments =
            List.of(MemorySegment.ofArray(new long[] {buffer.address()}), MemorySegment.ofArray(new int[] {1}));
        LaunchConfig config = new LaunchConfig();
        config.block[0] = 1024;
        kernel.launch(stream, config, arguments, List.of(buffer));
        stream.synchronize();
        config.block[1] = 2;
        fails(Status.CUDA_ERROR_INVALID_VALUE, () -> kernel.launch(stream, config, arguments, List.of(buffer)));
    }

    static void testAFailureHasItsStatusAndItsCause() {
        contains(fails(Status.CUDA_ERROR_INVALID_DEVICE, () -> Context.primary(99)), "no device 99");
        String name = "k".repeat(200);
        contains(fails(Status.CUDA_ERROR_NOT_FOUND, () -> Library.load(PTX).kernel(name)), name);
        equal("CUDA_ERROR_NOT_READY", Cuhandle.statusName(Status.CUDA_ERROR_NOT_READY));
    }
}
