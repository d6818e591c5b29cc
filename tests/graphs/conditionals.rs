//! Conditional nodes, and captures into a graph.

use cuhandle::*;

use crate::bench::*;
use crate::common::checks::assert_no_complaint;
use crate::common::*;

const MODE: CaptureMode = CaptureMode::Relaxed;

struct Scene {
    graph: GraphHandle,
    stream: StreamHandle,
    body_stream: StreamHandle,
    counter: DevicePtrHandle,
    add_one: KernelHandle,
}

impl Scene {
    fn new() -> Scene {
        let (context, add_one) = (primary(), kernels::kernel(c"add_one"));
        let (stream, body_stream) = (new_stream(&context), new_stream(&context));
        let counter = DevicePtrHandle::alloc(&stream, 4).unwrap();
        counter.write(0, &[0; 4], &stream).unwrap();
        stream.synchronize().unwrap();
        Scene { graph: GraphHandle::create(&context).unwrap(), stream, body_stream, counter, add_one }
    }

    fn count(&self, times: u32, stream: &StreamHandle) {
        (0..times).for_each(|_| kernels::add_one(&self.add_one, &self.counter, stream).unwrap());
    }

    fn run(&self) -> u8 {
        self.graph.instantiate(0).unwrap().launch(&self.stream).unwrap();
        read_raw(&self.stream, self.counter.address(), 1)[0]
    }

    /// Begins a capture into the graph, and one into the body of a conditional node in that.
    fn begin_both(&self) {
        self.stream.begin_capture_into(&self.graph, &[], MODE).unwrap();
        let node = self
            .stream
            .capture_conditional(self.graph.create_condition(1).unwrap(), Conditional::If)
            .unwrap();
        self.body_stream.begin_capture_into(&node.body(0).unwrap(), &[], MODE).unwrap();
        self.count(1, &self.body_stream);
    }
}

fn void(stream: &StreamHandle) {
    assert_ne!(try_cu!(cuStreamQuery(stream.raw().unwrap())), 0);
}

fn expecting_a_leak() -> Process {
    Process::new().allow_on_stderr("so that graph is leaked")
}

#[test]
fn the_condition_chooses_the_body() {
    use Conditional::*;
    tidy(|| {
        // Each body counts one more than the one before.
        let cases = [
            (If, 1, 0, 0),
            (If, 1, 5, 1),
            (IfElse, 2, 1, 1),
            (IfElse, 2, 0, 2),
            (While, 1, 0, 0),
            (Switch(3), 3, 2, 3),
            (Switch(3), 3, 3, 0),
        ];
        for (what, bodies, value, expected) in cases {
            let scene = Scene::new();
            let node =
                scene.graph.add_conditional(&[], scene.graph.create_condition(value).unwrap(), what).unwrap();
            for index in 0..bodies {
                let capture = scene.stream.capture_into(&node.body(index).unwrap(), &[], MODE, None).unwrap();
                scene.count(index + 1, &scene.stream);
                assert_eq!(capture.end().unwrap(), node.body(index).unwrap());
            }
            assert_fails(node.body(bodies), Status::INVALID_ARGUMENT, "body");
            assert_eq!(scene.run(), expected, "{what:?} with {value}");
        }
    });
}

#[test]
fn an_executable_holds_what_a_body_uses() {
    both_ways(|bench| {
        for is_captured in [false, true] {
            let (graph, buffer) = (bench.graph(), bench.buffer(0));
            let node =
                graph.add_conditional(&[], graph.create_condition(1).unwrap(), Conditional::If).unwrap();
            if is_captured {
                let capture = bench.stream.capture_into(&node.body(0).unwrap(), &[], MODE, None).unwrap();
                buffer.fill(0, 16, 9, &bench.stream).unwrap();
                capture.end().unwrap();
            } else {
                node.body(0).unwrap().add(&[], &fill(&buffer, 9)).unwrap();
            }
            let (exec, address) = (bench.instantiate(&graph), buffer.address());
            drop((graph, node, buffer));
            assert_eq!(bench.alive(), [0]);
            bench.run(&exec);
            assert_eq!(bench.byte_at(address), 9);
            drop(exec);
            eventually("the buffer went with the executable", || bench.alive().is_empty());
        }
    });
}

#[test]
fn a_capture_goes_after_the_nodes_that_it_is_given() {
    tidy(|| {
        let scene = Scene::new();
        let filled = scene.graph.add(&[], &NodeWork::fill(&scene.counter, 0, 4, 10).unwrap()).unwrap();
        scene.stream.begin_capture_into(&scene.graph, &[&filled], MODE).unwrap();
        let node = scene
            .stream
            .capture_conditional(scene.graph.create_condition(1).unwrap(), Conditional::If)
            .unwrap();
        let body = scene.body_stream.capture_into(&node.body(0).unwrap(), &[], MODE, None).unwrap();
        scene.count(2, &scene.body_stream);
        assert_fails(scene.stream.end_capture(), Status::CAPTURING, "body must end before");
        body.end().unwrap();
        scene.count(1, &scene.stream);
        assert_eq!(scene.stream.end_capture().unwrap(), scene.graph);
        assert_eq!(scene.run(), 13);
    });
}

#[test]
fn what_belongs_to_another_graph_is_refused() {
    tidy(|| {
        let (scene, other) = (Scene::new(), Scene::new());
        let (condition, node) =
            (other.graph.create_condition(0).unwrap(), other.graph.add(&[], &NodeWork::empty()).unwrap());
        for condition in [condition, Condition(8)] {
            assert_fails(
                scene.graph.add_conditional(&[], condition, Conditional::If),
                Status::INVALID_ARGUMENT,
                "condition",
            );
        }
        assert_fails(
            scene.stream.begin_capture_into(&scene.graph, &[&node], MODE),
            Status::INVALID_ARGUMENT,
            "graph",
        );
        let _capture = scene.stream.capture(MODE, None).unwrap();
        assert_fails(
            scene.stream.capture_conditional(condition, Conditional::If),
            Status::INVALID_ARGUMENT,
            "into a graph",
        );
    });
}

#[test]
fn a_graph_whose_body_was_voided_is_reported_and_never_given_to_the_driver() {
    expecting_a_leak().run_unchecked(|| {
        let scene = Scene::new();
        scene.begin_both();
        void(&scene.body_stream);
        scene.body_stream.end_capture().unwrap_err();
        assert_fails(scene.stream.end_capture(), Status::from_code(901), "failed");
        assert_fails(scene.graph.instantiate(0), Status::from_code(901), "failed");
        drop(scene);
        crate::common::flush();
        assert_no_complaint();
    });
}

#[test]
fn a_voided_parent_ends_only_after_its_body_and_only_if_that_was_sound() {
    for is_body_voided in [false, true] {
        expecting_a_leak().run_unchecked(|| {
            let scene = Scene::new();
            scene.begin_both();
            void(&scene.stream);
            assert_fails(scene.stream.cancel_capture(), Status::CAPTURING, "body must end before");
            if is_body_voided {
                void(&scene.body_stream);
            }
            scene.body_stream.cancel_capture().unwrap();
            assert_eq!(scene.stream.cancel_capture().is_ok(), !is_body_voided);
            assert_eq!(scene.stream.is_capturing().unwrap(), is_body_voided);
            drop(scene);
            let _ = cuhandle::flush(Some(std::time::Duration::from_millis(100)));
            assert_no_complaint();
        });
    }
}

#[test]
fn a_capture_into_a_graph_outlasts_the_handle_of_a_borrowed_stream() {
    expecting_a_leak().run_unchecked(|| {
        let graph = GraphHandle::create(&primary()).unwrap();
        let raw: raw::CUstream = with_current(&primary(), || cu_get!(cuStreamCreate(_, 1)));
        // SAFETY: the stream is never destroyed.
        let borrow = || unsafe { StreamHandle::borrow(raw, None) }.unwrap();
        borrow().begin_capture_into(&graph, &[], MODE).unwrap();
        void(&borrow());
        borrow().end_capture().unwrap_err();
        assert_fails(graph.nodes(), Status::from_code(901), "failed");
        drop(graph);
        assert_no_complaint();
    });
}
