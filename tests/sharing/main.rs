//! Virtual memory, and sharing between two real processes, judged by what the driver says.

#[path = "../common/mod.rs"]
mod common;

mod descriptor;
mod growing;
mod importing;
mod mapping;
mod other_streams;
mod peer;
mod refusals;
mod support;
