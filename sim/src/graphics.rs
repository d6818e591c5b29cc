//! Resources shared with a graphics API.

use crate::machine::prelude::*;

pub const FAMILY: Family = Family::of(ENTRIES);

pub type Own = ();

entry_points!();
