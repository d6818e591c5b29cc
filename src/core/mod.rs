//! Contexts, streams, events and captures, and how a resource outlives the work that is queued on them.

#[macro_use]
pub(crate) mod declare;

pub(crate) mod capture;
pub(crate) mod context;
pub(crate) mod device;
pub(crate) mod event;
pub(crate) mod fence;
pub(crate) mod hold;
pub(crate) mod host;
pub(crate) mod host_function;
pub(crate) mod imports;
pub(crate) mod owner;
pub(crate) mod stream;
pub(crate) mod submit;
pub(crate) mod teardown;
pub(crate) mod timeline;
pub(crate) mod uses;
