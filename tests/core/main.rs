//! Contexts, streams, events, pools and buffers, judged by what the driver says.

#[path = "../common/mod.rs"]
mod common;

mod bad_input;
mod buffers;
mod contexts;
mod deallocation;
mod default_streams;
mod devices;
mod events;
mod handles;
mod harness;
mod identity;
mod launches;
mod loading;
mod memory_resources;
mod pools;
mod restoring;
mod soundness;
mod streams;
mod support;
