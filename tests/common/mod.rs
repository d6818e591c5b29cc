//! What the test binaries share. The same tests run on the simulator and on hardware.
//!
//! ```ignore
//! #[path = "../common/mod.rs"]
//! mod common;
//! use common::*;
//!
//! #[test]
//! fn a_held_stream_is_busy() {
//!     isolated(|| {
//!         let stream = new_stream(&primary());
//!         let _gate = Gate::close(&stream);
//!         assert_eq!(try_cu!(cuStreamQuery(stream.raw().unwrap())), 600);
//!     });
//! }
//! ```

// No binary uses all of it.
#![allow(dead_code, unused_imports, unused_macros)]

pub mod calls;
pub mod checks;
mod choice;
mod fixtures;
mod full_queue;
mod gate;
mod kept;
pub mod kernels;
pub mod log;
#[cfg_attr(not(windows), path = "linux/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
pub mod platform;
mod process;
mod race;
pub mod sim;

pub use calls::{ByValue, error_message};
pub(crate) use calls::{c, c_get, call_export, cu, cu_get, try_c, try_cu, with_output};
pub use choice::{driver_file, has_loaded_a_driver, is_simulator, library_file, simulator_file};
pub use fixtures::*;
pub use full_queue::FullQueue;
pub use gate::Gate;
pub use platform::stacks;
pub use process::{Outcome, Process, isolated, simulated, skip, this_binary, tidy};
pub use race::race;
