//! What every family is built from: the handle type, ordering after queued work, and teardown.

#[macro_use]
mod declare;
mod fence;
mod hold;
mod host_function;
mod submit;
mod teardown;
mod uses;

pub(crate) use declare::{Handle, Raw, non_null};
pub(crate) use fence::{Fence, streams_that_can_be_fenced, wait_for_streams};
pub(crate) use hold::Hold;
pub(crate) use host_function::{call_host_function, host_function};
pub(crate) use teardown::{Cost, Teardown, run_user_code};
pub(crate) use uses::{Reach, StreamOnThread, Uses};

// The names that each family's file needs.
pub(crate) use crate::runtime::ownership::Ownership;
pub(crate) use crate::runtime::registry::{self, Key};
pub(crate) use crate::runtime::release::{Site, Wait};
pub(crate) use crate::runtime::scope::relaxed;
pub(crate) use crate::runtime::table::{Description, Lifecycle, Vacancy};
