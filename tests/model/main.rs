//! Runs the handle table's counts, the release queue and the gates, from their own source, through every interleaving.

// The library uses the parts that no model needs.
#![allow(dead_code)]

mod flushing;
mod gates;
mod table;

#[path = "../../src/runtime/gate/closers.rs"]
mod closers;
#[path = "../../src/runtime/table/counts.rs"]
mod counts;
#[path = "../../src/core/capture/passes.rs"]
mod passes;
#[path = "../../src/runtime/release/queue.rs"]
mod queue;

// What those files take from their parent module.
use loom::sync::{self, atomic};
