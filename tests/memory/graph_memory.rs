//! Captures reuse their temporaries, and graphs share the pages that hold nothing else.

use crate::support::*;

const TEMPORARY: usize = 16 * MIB;
/// The bytes at the start of a temporary that the graphs pass along.
const PAYLOAD: usize = 256;

fn memory() -> GraphMemoryHandle {
    GraphMemoryHandle::create(0).unwrap()
}

fn in_graph_memory() -> usize {
    settle();
    memory_statistics(0).unwrap().in_graph_memory as usize
}

/// Passes `value` through `count` temporaries, two alive at a time, to a buffer that it returns.
fn relay(stream: &StreamHandle, value: u8, count: usize) -> DevicePtrHandle {
    let mut latest = alloc(stream, TEMPORARY);
    latest.fill(0, PAYLOAD, value, stream).unwrap();
    for size in std::iter::repeat_n(TEMPORARY, count - 1).chain([PAYLOAD]) {
        let next = alloc(stream, size);
        next.copy_from(0, &latest, 0, PAYLOAD, stream).unwrap();
        latest = next;
    }
    latest
}

fn relaying(
    stream: &StreamHandle,
    memory: &GraphMemoryHandle,
    value: u8,
    count: usize,
) -> (GraphExecHandle, DevicePtrHandle) {
    let capture = stream.capture(CaptureMode::Global, Some(memory)).unwrap();
    let output = relay(stream, value, count);
    (capture.end().unwrap().instantiate(0).unwrap(), output)
}

#[test]
fn eight_graphs_of_many_temporaries_take_little_more_than_one() {
    with_heap(|| {
        let ([stream], memory, meter) = (streams(), memory(), Meter::start());
        let mut graphs = vec![relaying(&stream, &memory, 1, 128)];
        assert!(in_graph_memory() <= 2 * TEMPORARY + 2 * MIB, "{}", in_graph_memory());
        graphs.extend((2..=8).map(|value| relaying(&stream, &memory, value, 128)));
        assert!(in_graph_memory() <= 2 * TEMPORARY + 8 * 2 * MIB, "{}", in_graph_memory());
        meter.assert_about(2 * TEMPORARY + 16 * MIB, "eight graphs");
        assert!(report(ReportFormat::Heap).unwrap().contains("8 graph(s) share"));

        let outputs: Vec<_> = graphs
            .into_iter()
            .map(|(graph, output)| graph.launch(&stream).map(|()| output).unwrap())
            .collect();
        eventually("the shared pages went with the last graph", || in_graph_memory() <= 8 * 2 * MIB);
        assert_eq!(
            Vec::from_iter(outputs.iter().map(|output| first_byte(output.address()))),
            Vec::from_iter(1..=8)
        );
        drop(outputs);
        assert_eq!(in_graph_memory(), 0);
    });
}

#[test]
fn no_order_of_launches_on_two_streams_spoils_an_output() {
    with_heap(|| {
        let ([capturing, one, other], memory) = (streams(), memory());
        let graphs = [1, 2, 3].map(|value| relaying(&capturing, &memory, value, 2 + usize::from(value)));
        for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
            for choice in 0..8 {
                graphs.iter().for_each(|(_, output)| touch(output.address(), 0, raw(&one)));
                one.synchronize().unwrap();
                // All three are queued before any may run.
                let gates = [&one, &other].map(Gate::close);
                for (turn, index) in order.into_iter().enumerate() {
                    graphs[index].0.launch([&one, &other][choice >> turn & 1]).unwrap();
                }
                drop(gates);
                assert_eq!(graphs.each_ref().map(|(_, output)| first_byte(output.address())), [1, 2, 3]);
            }
        }
    });
}

#[test]
fn graphs_that_share_pages_take_turns() {
    with_heap(|| {
        let ([one, other], shared) = (streams(), memory());
        let [first, second, apart] = [&shared, &shared, &memory()].map(|memory| relaying(&one, memory, 1, 2));
        apart.0.launch(&other).unwrap();
        second.0.launch(&other).unwrap();
        settle();
        let gate = Gate::close(&one);
        first.0.launch(&one).unwrap();
        apart.0.launch(&other).unwrap();
        other.synchronize().unwrap();
        second.0.launch(&other).unwrap();
        assert_waits_for(gate, || other.synchronize().unwrap());
    });
}

#[test]
fn another_stream_reuses_a_temporary_only_after_it() {
    with_heap(|| {
        let ([origin, branch], memory) = (streams(), memory());
        let capture = origin.capture(CaptureMode::Global, Some(&memory)).unwrap();
        branch.wait_stream(&origin).unwrap();
        let written = |stream: &StreamHandle| {
            let buffer = alloc(stream, MIB);
            buffer.fill(0, MIB, 1, stream).unwrap();
            buffer
        };
        let address = written(&branch).address();
        let beside = written(&origin);
        assert!(!overlap(&beside, address, MIB));
        origin.wait_stream(&branch).unwrap();
        assert_eq!(written(&origin).address(), address);

        // Its use on the branch is not joined when it is released.
        branch.wait_stream(&origin).unwrap();
        beside.fill(0, MIB, 2, &branch).unwrap();
        let address = beside.address();
        drop(beside);
        let meanwhile = [(); 3].map(|()| written(&origin));
        assert!(meanwhile.iter().all(|buffer| !overlap(buffer, address, MIB)));
        origin.wait_stream(&branch).unwrap();
        let joined = written(&origin);
        assert_eq!(joined.address(), address);
        capture.end().unwrap().instantiate(0).unwrap().launch(&origin).unwrap();
        assert_eq!(first_byte(address), 1);
    });
}

#[test]
fn other_codes_captures_use_it_by_address() {
    with_heap(|| {
        let (user, memory) = (User::new(Way::ByAddress), memory());
        // SAFETY: the stream outlives the handle.
        let stream = unsafe { StreamHandle::borrow(user.raw, None) }.unwrap();
        stream.set_graph_memory(Some(&memory)).unwrap();
        let graphs = [1, 2, 3].map(|value| {
            cu!(cuStreamBeginCapture_v2(user.raw, CAPTURE_GLOBAL));
            let output = user.alloc(PAYLOAD);
            for _ in 0..20 {
                let temporary = c_get!(cuh_address_alloc(0, user.raw, TEMPORARY, 0, _));
                touch(temporary, value, user.raw);
                cu!(cuMemcpyAsync(output.address, temporary, PAYLOAD, user.raw));
                c!(cuh_address_free(temporary, user.raw));
            }
            let graph: CUgraph = cu_get!(cuStreamEndCapture(user.raw, _));
            let exec: CUgraphExec = cu_get!(cuGraphInstantiateWithFlags(_, graph, 0));
            cu!(cuGraphDestroy(graph));
            (exec, output)
        });
        stream.set_graph_memory(None).unwrap();
        assert!(in_graph_memory() <= TEMPORARY + 3 * 2 * MIB, "{}", in_graph_memory());
        graphs.iter().rev().for_each(|(exec, _)| cu!(cuGraphLaunch(*exec, user.raw)));
        assert_eq!(graphs.each_ref().map(|(_, output)| first_byte(output.address)), [1, 2, 3]);
        graphs.into_iter().for_each(|(exec, _)| cu!(cuGraphExecDestroy(exec)));
        eventually("the memory went with the last graph", || in_graph_memory() == 0);
    });
}

#[test]
fn without_it_a_graph_keeps_each_buffer_to_itself() {
    with_heap(|| {
        let [stream] = streams();
        drop(stream.capture(CaptureMode::Global, Some(&memory())).unwrap());
        stream.begin_capture(CaptureMode::Global).unwrap();
        let addresses = [1, 2, 3].map(|value| {
            let address = alloc(&stream, MIB).address();
            touch(address, value, raw(&stream));
            address
        });
        let graph = stream.end_capture().unwrap().instantiate(0).unwrap();
        graph.launch(&stream).unwrap();
        assert_eq!(addresses.map(first_byte), [1, 2, 3]);
    });
}

#[test]
fn a_request_that_cannot_be_met_leaves_the_capture_and_the_memory_as_they_were() {
    with_heap(|| {
        with_room(256 * MIB, || {
            let ([stream], memory) = (streams(), memory());
            let capture = stream.capture(CaptureMode::Global, Some(&memory)).unwrap();
            assert_out_of_memory(DevicePtrHandle::alloc(&stream, 512 * MIB));
            assert_eq!(memory_statistics(0).unwrap().in_graph_memory, 0);
            let output = relay(&stream, 7, 3);
            capture.end().unwrap().instantiate(0).unwrap().launch(&stream).unwrap();
            assert_eq!(first_byte(output.address()), 7);
        });
    });
}

#[test]
fn it_must_be_on_the_streams_device() {
    on_simulator(|| {
        let ([stream], elsewhere) = (streams(), GraphMemoryHandle::create(1).unwrap());
        assert_eq!(stream.set_graph_memory(Some(&elsewhere)).unwrap_err().status(), Status::WRONG_CONTEXT);
        assert_eq!(stream.graph_memory().unwrap(), None);
    });
}
