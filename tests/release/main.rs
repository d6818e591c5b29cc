//! Release anywhere: every kind of handle in every situation, and what deferred release is built from.

#[path = "../common/mod.rs"]
mod common;

mod background;
mod captures;
mod default_streams;
mod diagnostics;
mod hosts;
mod kinds;
mod looks;
mod pools;
mod process;
mod races;
mod scale;
mod stalls;
mod support;
mod table;
#[cfg(windows)]
mod windows;
