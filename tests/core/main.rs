//! Contexts, streams, events, pools, memory and the cache, judged by what the driver says.

#[path = "../common/mod.rs"]
mod common;

mod harness;
