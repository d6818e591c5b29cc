//! A CPU stand-in for the CUDA driver. Its interface is `cuda.h` and `include/cuhandle_sim.h`.
//!
//! `machine` is what every call goes through. Each family beside it lists its own entry points and keeps its
//! own part of the state.

#[macro_use]
mod machine;

mod array;
mod capture;
mod context;
mod control;
mod device;
mod documented;
mod driver;
mod event;
mod graph;
mod graphics;
mod green;
mod ipc;
mod launch;
mod library;
mod linker;
mod memory;
mod module;
mod pointer;
mod pool;
mod ptx;
mod state;
mod stream;
mod texture;
mod transfer;
mod unmodelled;
mod user_object;
mod virtual_memory;

use state::{FAMILIES, State};
