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

use crate::common::Process;
use crate::sweep::{Case, exports, may, must_not_wait, sweep_all};
use crate::trial::{Setting, Trial};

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
fn a_call_waits_or_calls_back_only_if_its_description_says_so() {
    let cases = FAMILIES.iter().flat_map(|cases| cases()).filter(must_not_wait);
    Process::new().simulator_only().env("CUHSIM_QUEUE_DEPTH", "32").run_each(cases, |case| {
        let (record, function) = (Trial::warm_up(Setting::Full, &case.body), case.function());
        assert!(!record.waited, "{function} waits");
        assert!(!record.called_back || may(function, "may_call_back"), "{function} calls back");
        // A case may leave what the library keeps until exit.
        std::process::exit(0)
    });
}

#[test]
fn every_export_has_a_case() {
    let cases: Vec<Case> = FAMILIES.iter().flat_map(|cases| cases()).collect();
    let swept: BTreeSet<&str> = cases.iter().map(Case::function).collect();
    let exports = exports();
    let exported: BTreeSet<&str> = exports.iter().map(|export| export["name"].as_str().unwrap()).collect();
    let unmatched: Vec<_> = exported.symmetric_difference(&swept).collect();
    assert!(unmatched.is_empty(), "these lack a case, or are not in cuhandle.json: {unmatched:?}");
}
