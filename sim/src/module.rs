//! Modules: code that is loaded into one context.

use crate::machine::prelude::*;

pub const FAMILY: Family = Family::of(ENTRIES);

pub type Own = ();

entry_points!();
