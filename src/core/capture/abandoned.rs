//! Captures that no one can end any more, as when an error has unwound through one. An open capture makes other
//! threads' `cudaMalloc` fail, so we end it.

use std::time::{Duration, Instant};

use super::{Capture, open};
use crate::core::hold::Hold;
use crate::core::stream::Stream;
use crate::core::teardown::{Cost, Teardown};
use crate::runtime::registry;
use crate::runtime::release::{Site, Wait, errand};
use crate::runtime::table::only_held;
use crate::{AnyHandle, Result};

/// Looking takes as long as the capture has handles.
const BETWEEN_LOOKS: Duration = Duration::from_millis(20);

impl Stream {
    /// For a capturing stream that no caller holds: ends the capture if no one else could, and otherwise waits for it.
    pub fn abandon_capture(&self, site: &Site) -> Result<(), Wait> {
        if self.is_exposed() || open::began_on(self).is_none() {
            return Err(Wait::Capture);
        }
        site.permit_slow()?;
        self.steady().check_safe_to_end().map_err(|_| Wait::Capture)?;
        Teardown::new(Cost::Prompt).call(|| self.cancel_capture())?;
        if self.capture()? == Capture::None { Ok(()) } else { Err(Wait::Capture) }
    }
}

/// A capture holds its buffers, and those hold its stream, whose last release therefore never comes. So this watches
/// for the moment when nothing else does.
pub(super) fn watch(stream: &Stream, id: Option<u64>) -> Result<()> {
    if stream.is_default() || stream.is_exposed() {
        return Ok(());
    }
    let (key, mut next_look, mut is_abandoned) = (stream.key(), Instant::now() + BETWEEN_LOOKS, false);
    errand("to end a capture if it is abandoned", move |site| {
        let Some(stream) = registry::find::<Stream>(key) else { return Ok(()) };
        let Some(open) = open::began_on(&stream).filter(|open| open.id == id) else { return Ok(()) };
        if stream.is_exposed() || stream.context().0.was_lost() {
            return Ok(());
        }
        if !is_abandoned && Instant::now() >= next_look && stream.as_any().reference_counts().0 == 0 {
            // `open` and `hold` are kept meanwhile, so that none of these slots gets another occupant.
            let hold = id.and_then(|id| Hold::find_by_capture_id(&stream, id));
            let look = hold.as_ref().and_then(|hold| hold.as_any().slot().look());
            let mut holds = look.map(|look| look.glance().holds).unwrap_or_default();
            // The references that we have here, and the capture's own, of which `open` is a copy.
            let target = open.target.iter().flat_map(|target| [&target.graph, &target.root]);
            holds.extend(target.clone().chain(target).chain([stream.as_any()]).map(AnyHandle::slot));
            is_abandoned =
                only_held(holds).iter().any(|(slot, _)| std::ptr::eq(*slot, stream.as_any().slot()));
            next_look = Instant::now() + BETWEEN_LOOKS;
        }
        drop(open);
        if !is_abandoned {
            return Err(Wait::Unhurried);
        }
        site.permit()?;
        if stream.context().0.is_dead()? { Ok(()) } else { stream.abandon_capture(site) }
    })
}
