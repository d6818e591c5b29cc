//! Release anywhere: every kind of handle in every situation, and what deferred release is built from.

#[path = "../common/mod.rs"]
mod common;

mod kinds;
mod support;
mod table;
