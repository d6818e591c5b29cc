//! The cases, a file for each family.

mod buffers;
mod code;
mod contexts;
mod graphs;
mod handles;
mod interop;
mod releases;
mod sharing;
mod streams;
mod textures;

use std::collections::BTreeSet;

use crate::sweep::{Case, exports, sweep_all};

/// What every list of cases uses.
mod prelude {
    pub use std::ptr::{null, null_mut};

    pub use cuhandle::ffi::*;

    pub(crate) use crate::arguments::cases;
    pub use crate::common::*;
    pub use crate::fixtures::*;
    pub use crate::sweep::Case;
    pub use crate::trial::Trial;
}

macro_rules! families {
    ($($family:ident),*) => {
        const FAMILIES: &[fn() -> Vec<Case>] = &[$($family::cases),*];

        mod with_the_cache {
            $(#[test] fn $family() { super::sweep_all(super::$family::cases(), true) })*
        }

        mod without_the_cache {
            $(#[test] fn $family() { super::sweep_all(super::$family::cases(), false) })*
        }
    };
}

families!(buffers, code, contexts, graphs, handles, interop, releases, sharing, streams, textures);

#[test]
fn every_export_has_a_case() {
    let cases: Vec<Case> = FAMILIES.iter().flat_map(|cases| cases()).collect();
    let swept: BTreeSet<&str> = cases.iter().map(Case::function).collect();
    let exports = exports();
    let exported: BTreeSet<&str> = exports.iter().map(|export| export["name"].as_str().unwrap()).collect();
    let unmatched: Vec<_> = exported.symmetric_difference(&swept).collect();
    assert!(unmatched.is_empty(), "these lack a case, or are not in cuhandle.json: {unmatched:?}");
}
