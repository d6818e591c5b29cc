//! Captures that no one can end any more, as when an error has unwound through one. An open capture makes other
//! threads' `cudaMalloc` fail, so we end it.

use std::time::{Duration, Instant};

use super::{Capture, open};
use crate::Result;
use crate::core::hold::Hold;
use crate::core::stream::Stream;
use crate::core::teardown::{Cost, Teardown};
use crate::runtime::registry;
use crate::runtime::release::{Site, Wait, errand};
use crate::runtime::table::Description;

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
            let mut holder = Description::default();
            // The reference that this look has, and the capture's own.
            holder
                .holds([stream.as_any()])
                .holds(open.target.iter().flat_map(|target| [&target.graph, &target.root]));
            holder.holds.extend(
                id.and_then(|id| Hold::find_by_capture_id(&stream, id))
                    .map(|hold| hold.as_any().describe().holds)
                    .unwrap_or_default(),
            );
            drop(open);
            is_abandoned = holder.only_held().iter().any(|(handle, _)| handle == stream.as_any());
            next_look = Instant::now() + BETWEEN_LOOKS;
        }
        if !is_abandoned {
            return Err(Wait::Unhurried);
        }
        site.permit()?;
        if stream.context().0.is_dead()? { Ok(()) } else { stream.abandon_capture(site) }
    })
}
