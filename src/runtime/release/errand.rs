//! Errands: work of the library's own that is tried, and tried again, as a release is.

use super::{Site, Wait};
use crate::runtime::Lock;
use crate::runtime::table::{Description, Family, Lifecycle, Vacancy};
use crate::{Kind, Result};

type Step = Box<dyn FnMut(&Site) -> Result<(), Wait> + Send>;

/// The lock makes it `Sync`.
struct Errand(&'static str, Lock<Step>);

/// Tries `step` now, and then in the background until it succeeds. `purpose` is for reports.
pub(crate) fn errand(
    purpose: &'static str,
    step: impl FnMut(&Site) -> Result<(), Wait> + Send + 'static,
) -> Result<()> {
    drop(Vacancy::new()?.fill_uncounted(Errand(purpose, Lock::new(Box::new(step)))).into_any());
    Ok(())
}

impl Family for Errand {
    const KIND: Kind = Kind::ERRAND;
}

impl Lifecycle for Errand {
    fn retire(&mut self, site: &Site) -> Result<(), Wait> {
        self.1.get_mut()(site)
    }

    fn describe(&self, description: &mut Description) {
        description.detail(format_args!("{}", self.0));
    }
}
