//! The fault sweep: every exported call, and every last release, with each driver call failing in turn.
//!
//! A case is a line in `cases/`. `sweep` repeats it, `trial` runs it once, and `verdict` judges that.

#[path = "../common/mod.rs"]
mod common;
#[allow(dead_code)]
#[path = "../release/kinds/mod.rs"]
mod kinds;
#[allow(dead_code)]
#[path = "../release/support.rs"]
mod support;

mod arguments;
mod cases;
mod first_use;
mod fixtures;
mod sweep;
mod trial;
mod verdict;
