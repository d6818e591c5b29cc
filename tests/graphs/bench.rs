//! Buffers whose fate the driver can tell, and shorthands for building graphs of them.

use std::fmt::Debug;
use std::time::Duration;

use cuhandle::*;

use crate::common::{self, *};

const SMALLEST: usize = 1024;

pub const NONE: [u32; 0] = [];

pub struct Bench {
    pub context: ContextHandle,
    /// For launches.
    pub stream: StreamHandle,
    /// The buffers' deallocation stream, which is never held back.
    pub home: StreamHandle,
    pub pool: PoolHandle,
    exposes: bool,
}

/// Runs `body` in a new process twice: with graphs that only the library knows, then with their raw values taken.
pub fn both_ways(body: impl Fn(&Bench)) {
    isolated(|| {
        for exposes in [false, true] {
            println!("raw values taken: {exposes}");
            let bench = Bench::taking_raw_values(exposes);
            body(&bench);
            assert_eq!(bench.alive(), NONE);
        }
    });
}

impl Bench {
    pub fn new() -> Bench {
        Bench::taking_raw_values(false)
    }

    /// With `exposes`, it takes the raw value of each graph and executable that it makes.
    pub fn taking_raw_values(exposes: bool) -> Bench {
        let context = primary();
        let (stream, home) = (new_stream(&context), new_stream(&context));
        let pool = PoolHandle::create(0, &PoolOptions::default()).unwrap();
        Bench { context, stream, home, pool, exposes }
    }

    /// A buffer of zeros. Its size tells `number` in the sum of the pool's bytes, so no two may be alive at once.
    pub fn buffer(&self, number: u32) -> DevicePtrHandle {
        let buffer = DevicePtrHandle::alloc_from_pool(&self.pool, &self.home, SMALLEST << number).unwrap();
        buffer.fill(0, buffer.size(), 0, &self.home).unwrap();
        self.home.synchronize().unwrap();
        buffer
    }

    /// The numbers of the buffers that the driver has after a flush.
    #[track_caller]
    pub fn alive(&self) -> Vec<u32> {
        common::flush();
        self.alive_now()
    }

    /// `alive`, while a launch is held back, for which a flush would wait.
    pub fn alive_meanwhile(&self) -> Vec<u32> {
        _ = cuhandle::flush(Some(Duration::from_millis(30)));
        self.alive_now()
    }

    pub fn alive_now(&self) -> Vec<u32> {
        let units = self.units_in_use();
        (0..u64::BITS).filter(|number| units >> number & 1 == 1).collect()
    }

    /// The pool's bytes in use, in buffers of number 0.
    pub fn units_in_use(&self) -> u64 {
        self.home.synchronize().unwrap();
        pool_bytes_in_use(self.pool.raw()) / SMALLEST as u64
    }

    pub fn graph(&self) -> GraphHandle {
        self.exposed(GraphHandle::create(&self.context).unwrap())
    }

    pub fn exposed(&self, graph: GraphHandle) -> GraphHandle {
        if self.exposes {
            graph.raw().unwrap();
        }
        graph
    }

    /// A graph of one node that fills a new buffer, which only the graph holds, and that buffer's address.
    pub fn filling(&self, number: u32, value: u8) -> (GraphHandle, GraphNodeHandle, u64) {
        let (graph, buffer) = (self.graph(), self.buffer(number));
        let node = graph.add(&[], &fill(&buffer, value)).unwrap();
        (graph, node, buffer.address())
    }

    pub fn instantiate(&self, graph: &GraphHandle) -> GraphExecHandle {
        let exec = graph.instantiate(0).unwrap();
        if self.exposes {
            exec.raw().unwrap();
        }
        exec
    }

    pub fn run(&self, exec: &GraphExecHandle) {
        exec.launch(&self.stream).unwrap();
        self.stream.synchronize().unwrap();
    }

    /// The first byte there, after the launches so far.
    pub fn byte_at(&self, address: u64) -> u8 {
        read_raw(&self.stream, address, 1)[0]
    }

    pub fn takes_raw_values(&self) -> bool {
        self.exposes
    }
}

/// Sets the first 16 bytes.
pub fn fill(buffer: &DevicePtrHandle, value: u8) -> NodeWork<'static> {
    NodeWork::fill(buffer, 0, 16, value).unwrap()
}

/// Passes the work of adding one to each of the first four 32-bit values of `buffer` to `take`.
pub fn with_add_one<T>(
    kernel: &KernelHandle,
    buffer: &DevicePtrHandle,
    take: impl FnOnce(&NodeWork<'_>) -> T,
) -> T {
    let (address, count) = (buffer.address(), 4u32);
    let parameters = [(&raw const address).cast(), (&raw const count).cast()];
    // SAFETY: these are its parameters, and it stays within the buffer.
    take(
        &unsafe { NodeWork::kernel(kernel, &LaunchConfig::new(1, count), &parameters) }
            .using(&[buffer.as_ref()]),
    )
}

/// How many nodes the driver says that `graph` has.
pub fn node_count(graph: &GraphHandle) -> usize {
    cu_get!(cuGraphGetNodes(graph.raw().unwrap(), std::ptr::null_mut::<()>(), _))
}

#[track_caller]
pub fn assert_fails<T: Debug>(outcome: Result<T>, status: Status, text: &str) {
    let error = outcome.unwrap_err();
    assert!(error.status() == status && error.to_string().contains(text), "{error}");
}
