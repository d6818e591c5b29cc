//! Owned and green contexts, and the linker states, modules and graphics resources that belong to a context.

#[path = "../common/mod.rs"]
mod common;

mod code;
mod graphics;
mod green;
mod owned;
mod support;
