//! What the operating system provides. No other module knows the platform.
//!
//! `linux` and `windows` have the same modules, with the same items.

#[cfg(not(windows))]
mod linux;
#[cfg(not(windows))]
use linux as platform;

#[cfg(windows)]
mod windows;
#[cfg(windows)]
use windows as platform;

pub(crate) mod process;

pub(crate) use platform::{cuda, descriptor, files, threads};
