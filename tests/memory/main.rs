//! The heaps, stream order and running out of memory, judged by what the driver says.

#[path = "../common/mod.rs"]
mod common;

mod at_once;
mod by_address;
mod cached_pools;
mod captures;
mod collectors;
mod control;
mod graph_memory;
mod heap;
mod hits;
mod host_allocations;
mod idle_limits;
mod library_pool;
mod moving;
mod order;
mod pinned;
mod shortage;
mod sight;
mod streams;
mod support;
mod unmeasured;
mod user;
