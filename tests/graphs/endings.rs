//! A reset or a kernel fault ends every hold, though the driver may never let go.

use cuhandle::*;

use crate::bench::*;
use crate::captures::captured;
use crate::common::{self, *};
use crate::raw::{captured_raw, instantiate_raw};

/// Launched executables of every origin, and the graphs of two.
fn one_of_each(bench: &Bench) -> Vec<AnyHandle> {
    let (built, exposed) = (bench.filling(0, 1).0, bench.filling(1, 1).0);
    // SAFETY: both are given up here.
    let (adopted_graph, adopted_exec) = unsafe {
        let exec = GraphExecHandle::adopt(&bench.context, instantiate_raw(bench, exposed.raw().unwrap()));
        (GraphHandle::adopt(&bench.context, captured_raw(bench, 2)).unwrap(), exec.unwrap())
    };
    let graphs = [built, captured(bench, 3), exposed, adopted_graph];
    let mut execs = graphs.each_ref().map(|graph| bench.instantiate(graph)).to_vec();
    execs[2].raw().unwrap();
    execs.push(adopted_exec);
    execs.iter().for_each(|exec| bench.run(exec));
    execs.into_iter().map(AnyHandle::from).chain(graphs.into_iter().take(2).map(AnyHandle::from)).collect()
}

#[test]
fn after_a_reset_calls_get_a_status_and_releases_end_all_holds() {
    Process::new().run_unchecked(|| {
        log::collect();
        let bench = Bench::new();
        let (handles, (graph, node, _)) = (one_of_each(&bench), bench.filling(4, 1));
        let (exec, pool) = (bench.instantiate(&graph), bench.pool.clone());
        common::flush();
        cu!(cuDevicePrimaryCtxReset_v2(0));

        let stream = new_stream(&primary());
        let outcomes =
            [exec.launch(&stream), exec.update(&graph), graph.instantiate(0).map(drop), node.remove()];
        outcomes.into_iter().for_each(|outcome| assert_fails(outcome, Status::CONTEXT_LOST, "reset"));
        drop((bench, handles, graph, node, exec, stream));
        common::flush();
        primary().synchronize().unwrap();
        assert_eq!(pool_bytes_in_use(pool.raw()), 0);
        drop(pool);
        checks::assert_no_live_handle();
        checks::assert_no_complaint();
    });
}

#[test]
fn after_a_fault_in_a_launch_releases_end_all_holds() {
    Process::new().run_unchecked(|| {
        log::collect();
        let bench = Bench::new();
        let (handles, (graph, filled, _)) = (one_of_each(&bench), bench.filling(4, 1));
        // SAFETY: it has no parameters, and touches no memory.
        let fault = unsafe { NodeWork::kernel(&kernels::kernel(c"fault"), &LaunchConfig::new(1, 1), &[]) };
        graph.add(&[&filled], &{ fault }).unwrap();
        // SAFETY: it is given up here.
        let exec =
            unsafe { GraphExecHandle::adopt(&bench.context, instantiate_raw(&bench, graph.raw().unwrap())) };
        _ = exec.as_ref().unwrap().launch(&bench.stream);
        assert!(bench.stream.synchronize().is_err());
        drop((bench, handles, graph, filled, exec));
        checks::assert_no_live_handle();
        assert_eq!(log::expect("a kernel faulted").len(), 1);
        checks::assert_no_complaint();
    });
}
