//! What the C calls add: optional arguments, arrays, and the choice between a graph and an executable.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use cuhandle::ffi::*;
use cuhandle::{AnyHandle, EventFlags, EventHandle};

use crate::bench::*;
use crate::common::*;

/// Releases the C references that it is shown when it is dropped.
#[derive(Default)]
struct Scope(std::cell::RefCell<Vec<cuh_handle>>);

impl Scope {
    fn own<T>(&self, value: *const T) -> *const T {
        self.0.borrow_mut().push(value.cast());
        value
    }

    fn give<T>(&self, handle: impl Into<AnyHandle>) -> *const T {
        self.own(into_c(handle).unwrap().cast())
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|handle| c!(cuh_release(handle)));
    }
}

unsafe extern "C" fn count(counter: *mut c_void) {
    // SAFETY: the test passes a counter that outlives the launches.
    unsafe { &*counter.cast::<AtomicU32>() }.fetch_add(1, SeqCst);
}

#[test]
fn every_node_is_added_and_set_in_its_graph_or_in_an_executable() {
    isolated(|| {
        let (bench, scope) = (Bench::new(), Scope::default());
        let (context, stream) = (scope.give(bench.context.clone()), scope.give(bench.stream.clone()));
        let (values, result, kernel) =
            (bench.buffer(0), bench.buffer(1), scope.give(kernels::kernel(c"add_one")));
        let (mut address, mut one, result_address) = (values.address(), 1u32, result.address());
        let mut parameters = [(&raw mut address).cast(), (&raw mut one).cast()];
        let (values, result, parameters) = (scope.give(values), scope.give(result), parameters.as_mut_ptr());
        let [start, end] =
            [(); 2].map(|()| scope.give(EventHandle::create(&bench.context, EventFlags::empty()).unwrap()));
        let counters = [const { AtomicU32::new(0) }; 3];
        let counter = |index: usize| (&raw const counters[index]).cast_mut().cast();
        let filling = |value| {
            let child = scope.own(c_get!(cuh_graph_create(context, _)));
            c!(cuh_graph_add_fill(child, null(), 0, result, 4, 1, value, None));
            child
        };

        let graph = scope.own(c_get!(cuh_graph_create(context, _)));
        let wait = scope.own(c_get!(cuh_graph_add_event_wait(graph, null(), 0, start, _)));
        let fill = scope.own(c_get!(cuh_graph_add_fill(graph, &wait, 1, values, 0, 4, 10, _)));
        let add = scope.own(c_get!(cuh_graph_add_kernel(
            graph,
            &fill,
            1,
            kernel,
            null(),
            parameters,
            &values.cast(),
            1,
            _
        )));
        let copy = scope.own(c_get!(cuh_graph_add_copy(graph, &add, 1, result, 0, values, 0, 1, _)));
        let child = scope.own(c_get!(cuh_graph_add_child_graph(graph, &copy, 1, filling(1), _)));
        let host = scope.own(c_get!(cuh_graph_add_host_function(
            graph,
            &child,
            1,
            null(),
            Some(count),
            counter(0),
            null(),
            _
        )));
        let record = scope.own(c_get!(cuh_graph_add_event_record(graph, &host, 1, end, _)));
        let exec = scope.own(c_get!(cuh_graph_instantiate(graph, 0, _)));

        for (index, target) in [(1, null()), (2, exec)] {
            c!(cuh_graph_node_set_event_wait(wait, target, start));
            c!(cuh_graph_node_set_fill(fill, target, values, 0, 4, 10 + 10 * index as u8));
            c!(cuh_graph_node_set_kernel(add, target, kernel, null(), parameters, &values.cast(), 1));
            c!(cuh_graph_node_set_copy(copy, target, result, index, values, 0, 1));
            c!(cuh_graph_node_set_host_function(
                host,
                target,
                null(),
                Some(count),
                counter(index),
                result.cast()
            ));
            c!(cuh_graph_node_set_event_record(record, target, end));
        }
        c!(cuh_graph_node_set_child_graph(child, exec, filling(2)));
        c!(cuh_graph_exec_launch(exec, stream));
        assert_eq!(read_raw(&bench.stream, result_address, 5), [0, 0, 31, 0, 2]);
        c!(cuh_graph_exec_update(exec, scope.own(c_get!(cuh_graph_clone(graph, _)))));
        c!(cuh_graph_exec_set_node_enabled(exec, add, 0));
        c!(cuh_graph_exec_launch(exec, stream));
        assert_eq!(read_raw(&bench.stream, result_address, 5), [0, 20, 31, 0, 1]);
        assert_eq!(counters.each_ref().map(|counter| counter.load(SeqCst)), [0, 1, 1]);

        let inside = scope.own(c_get!(cuh_graph_node_child_graph(child, _)));
        c!(cuh_graph_node_set_child_graph(child, null(), filling(3)));
        assert_eq!(try_c!(cuh_graph_add_empty(inside, null(), 0, None)), CUH_ERROR_INVALID_HANDLE);
    });
}

#[test]
fn nodes_are_listed_into_an_array_and_bad_arguments_add_none() {
    isolated(|| {
        let (bench, scope) = (Bench::new(), Scope::default());
        let handle = bench.graph();
        let graph: cuh_graph = scope.give(handle.clone());
        let added = [(); 2].map(|()| scope.own(c_get!(cuh_graph_add_empty(graph, null(), 0, _))));
        assert_eq!(c_get!(cuh_graph_nodes(graph, null_mut(), 0, _)), 2);
        for capacity in [1, 3] {
            let mut nodes = [added[1]; 3];
            assert_eq!(c_get!(cuh_graph_nodes(graph, nodes.as_mut_ptr(), capacity, _)), 2);
            assert_eq!(nodes[..capacity], [added[0], added[1], null()][..capacity]);
            nodes[..capacity.min(2)].iter().for_each(|node| c!(cuh_release(node.cast())));
        }
        assert_eq!(scope.own(c_get!(cuh_graph_node_graph(added[0], _))), graph);

        let mut out = MaybeUninit::new(added[0]);
        let bad = [added[0], graph.cast()];
        assert_eq!(try_c!(cuh_graph_add_empty(graph, bad.as_ptr(), 2, Some(&mut out))), CUH_ERROR_WRONG_KIND);
        // SAFETY: it began with a value.
        assert!(unsafe { out.assume_init() }.is_null());
        for status in [
            try_c!(cuh_graph_add_empty(graph, null(), 1, None)),
            try_c!(cuh_graph_add_host_function(graph, null(), 0, null(), None, null_mut(), null(), None)),
            try_c!(cuh_graph_add_allocation(graph, null(), 0, 16, None, None)),
            try_c!(cuh_graph_attach(graph, null(), 1)),
            try_c!(cuh_graph_nodes(graph, null_mut(), 1, Some(&mut MaybeUninit::uninit()))),
        ] {
            assert_eq!(status, CUH_ERROR_INVALID_ARGUMENT);
        }
        assert_eq!(try_c!(cuh_graph_node_attach(added[0], &null(), 1)), CUH_ERROR_INVALID_HANDLE);
        assert_eq!(node_count(&handle), 2);
    });
}

#[test]
fn memory_nodes_dependencies_and_raw_values_work_from_c() {
    isolated(|| {
        let (bench, scope) = (Bench::new(), Scope::default());
        let (context, stream) = (scope.give(bench.context.clone()), scope.give(bench.stream.clone()));
        let result = bench.buffer(0);
        let (address, result) = (result.address(), scope.give(result));
        let raw = cu_get!(cuGraphCreate(_, 0));
        let graph = scope.own(c_get!(cuh_graph_borrow(context, raw, null(), _)));
        assert_eq!(scope.own(c_get!(cuh_graph_adopt(context, raw, _))), graph);
        assert_eq!(
            (c_get!(cuh_graph_raw(graph, _)), scope.own(c_get!(cuh_graph_context(graph, _)))),
            (raw, context)
        );

        let extra = scope.own(c_get!(cuh_graph_add_fill(graph, null(), 0, result, 1, 1, 9, _)));
        c!(cuh_graph_node_attach(extra, &scope.give(bench.buffer(1)), 1));
        let clone = scope.own(c_get!(cuh_graph_clone(graph, _)));
        let twin = scope.own(c_get!(cuh_graph_node_find_in_clone(extra, clone, _)));
        assert_eq!(
            scope.own(c_get!(cuh_graph_node_borrow(clone, c_get!(cuh_graph_node_raw(twin, _)), _))),
            twin
        );
        c!(cuh_graph_node_remove(extra));

        let mut node = MaybeUninit::uninit();
        let scratch = scope.own(c_get!(cuh_graph_add_allocation(graph, null(), 0, 16, Some(&mut node), _)));
        // SAFETY: the call succeeded.
        let allocation = scope.own(unsafe { node.assume_init() });
        let copy = scope.own(c_get!(cuh_graph_add_copy(graph, &allocation, 1, result, 0, scratch, 0, 1, _)));
        let fill = scope.own(c_get!(cuh_graph_add_fill(graph, &allocation, 1, scratch, 0, 16, 7, _)));
        c!(cuh_graph_node_add_dependency(copy, fill));
        assert_eq!(try_c!(cuh_graph_node_remove_dependency(copy, fill)), 801);
        let free = scope.own(c_get!(cuh_graph_add_free(graph, &copy, 1, allocation, _)));
        assert_eq!([allocation, free].map(|node| c_get!(cuh_graph_node_type(node, _))), [10, 11]);

        let raw = crate::raw::instantiate_raw(&bench, raw);
        let exec = scope.own(c_get!(cuh_graph_exec_borrow(context, raw, null(), _)));
        assert_eq!(scope.own(c_get!(cuh_graph_exec_adopt(context, raw, _))), exec);
        assert_eq!(scope.own(c_get!(cuh_graph_exec_context(exec, _))), context);
        c!(cuh_graph_exec_launch(exec, stream));
        assert_eq!(read_raw(&bench.stream, address, 2), [7, 0]);
    });
}
