//! Runs the handle table's counts and the release queue, from their own source, through every interleaving.

// The library uses the parts that no model needs.
#![allow(dead_code)]

mod flushing;
mod table;

#[path = "../../src/runtime/table/counts.rs"]
mod counts;
#[path = "../../src/runtime/release/queue.rs"]
mod queue;

// What those two files take from their parent module.
use loom::sync::{self, atomic};
