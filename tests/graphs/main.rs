//! Graphs, their nodes and their executables, judged by what the driver says.

#[path = "../common/mod.rs"]
mod common;

mod abandoned;
mod bad_input;
mod bench;
mod building;
mod c_api;
mod captures;
mod children;
mod conditionals;
mod endings;
mod failures;
mod joins;
mod lifetimes;
mod memory;
mod outside_edits;
mod raw;
mod successors;
mod updates;
