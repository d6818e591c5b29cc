//! Rules that come from NVIDIA's documentation, with no recording behind them: what drivers before CUDA 13.0
//! refuse, and with the `strict` setting, what the documentation forbids and the recorded driver lets pass.

use crate::context::{self, About};
use crate::machine::prelude::*;
use crate::machine::regions::Kind;
use crate::machine::work::{Op, Work};

/// The first driver version of each `cuda.h` that added device attributes, and its last attribute.
const LAST_ATTRIBUTES: [(i32, i32); 6] =
    [(0, 129), (12010, 132), (12020, 134), (12050, 135), (12080, 143), (13000, 147)];

/// The first driver version that compiles each version of PTX.
const PTX_VERSIONS: [(i32, (u32, u32)); 10] = [
    (0, (8, 0)),
    (12010, (8, 1)),
    (12020, (8, 2)),
    (12030, (8, 3)),
    (12040, (8, 4)),
    (12050, (8, 5)),
    (12070, (8, 6)),
    (12080, (8, 7)),
    (12090, (8, 8)),
    (13000, (u32::MAX, 0)),
];

fn latest<T: Copy>(state: &State, table: &[(i32, T)]) -> T {
    table.iter().rfind(|(since, _)| *since <= state.config.driver_version).unwrap_or(&table[0]).1
}

pub fn last_device_attribute(state: &State) -> i32 {
    latest(state, &LAST_ATTRIBUTES)
}

pub fn latest_ptx(state: &State) -> (u32, u32) {
    latest(state, &PTX_VERSIONS)
}

/// Fails unless the driver is as new as an argument that `is_used`.
pub fn needs_version(state: &State, version: i32, is_used: bool) -> Result {
    require(!is_used || state.config.driver_version >= version, INVALID_VALUE)
}

/// For the first version of `cuStreamGetCtx`, in the drivers that steer callers to the second.
pub fn check_stream_context(state: &State, context: About) -> Result {
    require(!context.is_green() || !(12050..13000).contains(&state.config.driver_version), NOT_SUPPORTED)
}

/// The documentation names no status for these, so this says which rule it is.
fn forbid(is_broken: bool, rule: &str) -> Result {
    require(!is_broken, INVALID_VALUE).inspect_err(|_| violation::print(&format!("strict: {rule}")))
}

/// For work that is about to be queued on a stream of `context`.
pub fn check_copy(state: &mut State, work: &Work, context: About) -> Result {
    if !state.config.strict || !matches!(work.op, Op::Memory(_) | Op::PageableCopy(_)) {
        return Ok(());
    }
    let is_current = context::current(state).is_ok_and(|current| current.root == context.root);
    let mut regions = work.spans.iter().filter_map(|span| state.regions.find(span.range.start));
    forbid(
        !is_current && regions.any(|region| region.kind == Kind::Pooled),
        "a copy of pool memory needs its stream's context to be current",
    )
}

/// For a context that the thread is about to make current.
pub fn check_made_current(state: &State, context: About) -> Result {
    let applies = state.config.strict && context.is_green() && state.config.driver_version < 13010;
    forbid(
        applies && state.threads.others().any(|thread| thread.contexts.last() == Some(&context.raw)),
        "a green context can be current on only one thread",
    )
}

/// For an end of a copy node that has the unified memory type.
pub fn check_unified_end(state: &State, address: u64) -> Result {
    forbid(
        state.config.strict && state.regions.find(address).is_some_and(|region| region.kind == Kind::Managed),
        "without concurrent managed access, a copy node must say whether managed memory is the host's or the device's",
    )
}
