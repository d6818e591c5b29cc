//! The cache in front of the driver's pools.

mod giving_back;
mod hits;
mod safety;

use crate::support::*;

const BLOCK: u64 = MIB as u64;

/// What the library's pool has given out, by the driver's account, once queued frees are done.
fn driver_bytes() -> u64 {
    flush();
    primary().synchronize().unwrap();
    pool_bytes_in_use(PoolHandle::library(0).unwrap().raw())
}

fn cached_bytes() -> u64 {
    cache::statistics(0).unwrap().bytes
}

/// Leaves `count` blocks in the stream's cache, if they fit.
fn stock(stream: &StreamHandle, count: usize) {
    drop(Vec::from_iter((0..count).map(|_| alloc(stream, MIB))));
}
