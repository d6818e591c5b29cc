//! Sharing memory and events with other processes.

use crate::machine::prelude::*;

pub const FAMILY: Family = Family::of(ENTRIES);

pub type Own = ();

entry_points!();
