//! Entry points: how a family declares them, and the rules that are applied before each runs.

use std::ffi::CString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use super::prelude::*;
use super::process::Phase;
use super::{calls, platform, thread};
use crate::{FAMILIES, capture, context, user_object};

/// The columns of the probe's table, as flags. Unless they say otherwise, a call needs `cuInit`, answers 800
/// inside a callback and crashes in a forked child.
pub mod rules {
    pub const PLAIN: u32 = 0;
    /// It needs a healthy current context.
    pub const CONTEXT: u32 = 1;
    /// It is refused during a capture, and voids it, unless the thread is in relaxed mode.
    pub const UNSAFE_IN_CAPTURE: u32 = 2;
    /// It does not return while another thread is in a free that waits.
    pub const HELD_UP: u32 = 4;
    pub const HANGS_IN_CALLBACK: u32 = 8;
    pub const WORKS_IN_CALLBACK: u32 = 16;
    /// In a forked child it answers 3.
    pub const SURVIVES_FORK: u32 = 32;
    /// It needs no initialized driver, so no other rule applies.
    pub const ANY_TIME: u32 = 64;
    /// It does not return while another thread waits for room in a queue of the current context.
    pub const EXCLUSIVE: u32 = 128;
}

/// One version of a call.
pub struct Entry {
    pub symbol: &'static str,
    pub since: i32,
    pub address: fn() -> usize,
}

impl Entry {
    pub fn all() -> impl Iterator<Item = &'static Entry> {
        FAMILIES.iter().flat_map(|family| family.entries)
    }
}

/// A call, whatever its version.
#[derive(Clone, Copy, PartialEq)]
pub struct Name(pub usize);

static NAMES: LazyLock<Vec<CString>> = LazyLock::new(|| {
    let mut names: Vec<_> =
        Entry::all().filter_map(|entry| CString::new(unversioned(entry.symbol)).ok()).collect();
    names.sort();
    names.dedup();
    names
});

pub fn unversioned(symbol: &str) -> &str {
    symbol.split_once("_v").map_or(symbol, |(name, _)| name)
}

impl Name {
    pub fn of(symbol: &str) -> Name {
        Name::find(unversioned(symbol)).expect("its family lists it")
    }

    pub fn find(name: &str) -> Option<Name> {
        NAMES.binary_search_by(|known| known.as_bytes().cmp(name.as_bytes())).ok().map(Name)
    }

    pub fn text(self) -> &'static std::ffi::CStr {
        &NAMES[self.0]
    }
}

/// Exports functions under their own names and lists them in `ENTRIES`. Each has
/// `#[since(version, rules)]`, and takes the locked state before the arguments that `cuda.h` gives it.
/// `cuGetProcAddress` knows it by its name without any `_v2`.
macro_rules! entry_points {
    ($(
        $(#[doc = $doc:literal])*
        #[since($since:literal, $rules:expr)]
        fn $symbol:ident($sim:ident: &mut Sim $(, $argument:ident: $type:ty)* $(,)?) -> Result $body:block
    )*) => {
        $(
            $(#[doc = $doc])*
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $symbol($($argument: $type),*) -> i32 {
                static NAME: std::sync::LazyLock<$crate::machine::entry::Name> =
                    std::sync::LazyLock::new(|| $crate::machine::entry::Name::of(stringify!($symbol)));
                let valid = [$($crate::machine::arguments::Argument::is_valid(&$argument)),*];
                $crate::machine::entry::call(*NAME, $rules, &valid, &mut |$sim: &mut Sim| -> Result { $body })
            }
        )*

        pub const ENTRIES: &[$crate::machine::entry::Entry] = &[$($crate::machine::entry::Entry {
            symbol: stringify!($symbol),
            since: $since,
            address: || $symbol as *const () as usize,
        }),*];
    };
}

/// The `ENTRIES` of several modules, as those of one family.
macro_rules! joined {
    ($($list:expr),* $(,)?) => {
        &$crate::machine::entry::join::<{ 0 $(+ $list.len())* }>(&[$($list),*])
    };
}

pub const fn join<const N: usize>(lists: &[&[Entry]]) -> [Entry; N] {
    let mut all = [const { Entry { symbol: "", since: 0, address: || 0 } }; N];
    let (mut list, mut filled) = (0, 0);
    while list < lists.len() {
        let mut index = 0;
        while index < lists[list].len() {
            all[filled] = Entry { ..lists[list][index] };
            (index, filled) = (index + 1, filled + 1);
        }
        list += 1;
    }
    all
}

/// Makes one driver call.
pub fn call(name: Name, rules: u32, valid: &[bool], body: &mut dyn FnMut(&mut Sim) -> Result) -> i32 {
    // One of them may have had the lock.
    if platform::has_killed_other_threads() {
        return to_c(Err(DEINITIALIZED));
    }
    let mut sim = Sim::lock();
    let outer = thread::CALL.replace(Some(name));
    let (index, injected) = calls::enter(&mut sim, name);
    let attempt = AssertUnwindSafe(|| {
        injected?;
        apply(&mut sim, rules)?;
        require(!valid.contains(&false), INVALID_VALUE)?;
        body(&mut sim)
    });
    let result = to_c(catch_unwind(attempt).unwrap_or_else(|_| std::process::abort()));
    user_object::destroy_unused(&mut sim);
    sim.calls.leave(index, result);
    thread::CALL.set(outer);
    result
}

fn apply(sim: &mut Sim, rules: u32) -> Result {
    let has = |rule| rules & rule != 0;
    require(!sim.config.stub, STUB_LIBRARY)?;
    match sim.process.phase {
        _ if has(ANY_TIME) => return Ok(()),
        Phase::Running => {}
        Phase::Exiting => return Err(DEINITIALIZED),
        Phase::Forked if !has(SURVIVES_FORK) => {
            violation::record(Violation::Crash, "it is called in a forked child");
            return Err(NOT_INITIALIZED);
        }
        Phase::Uninitialized | Phase::Forked => return Err(NOT_INITIALIZED),
    }
    if thread::IN_CALLBACK.get() && !has(WORKS_IN_CALLBACK) {
        if has(HANGS_IN_CALLBACK) {
            violation::record(Violation::Hang, "it is called inside a callback");
        }
        return Err(NOT_PERMITTED);
    }
    if has(HELD_UP) {
        sim.wait_out_stalls();
    }
    if has(EXCLUSIVE) {
        let root = context::current(sim).ok().map(|context| context.root);
        sim.wait_out_launches_in(root);
    }
    if has(CONTEXT) {
        context::current(sim)?;
    }
    if has(UNSAFE_IN_CAPTURE) {
        capture::refuse_unsafe_call(sim)?;
    }
    Ok(())
}
