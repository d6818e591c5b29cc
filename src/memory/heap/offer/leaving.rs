//! The end of a stream's heap, when its stream or its pool goes.

use crate::core::stream::Stream;
use crate::memory::heap::StreamHeap;
use crate::runtime::release::{Site, Wait, errand};

impl StreamHeap {
    /// Offers all that it has or will get back, for a stream that queues no more work. It calls no driver.
    pub(in crate::memory::heap) fn close(&self) {
        let mut state = self.state.lock();
        let _replaced = (!std::mem::replace(&mut state.offers.is_closed, true)).then(|| state.renew_offer());
        let _standing = state.offers.standing.take();
        state.retune();
        drop(state);
        self.offer(0, |_| true);
        self.forget_if_over(self.state.lock());
    }

    /// Closes it, as its stream or its pool goes. `stream` is its own if that is going, and so cannot be found.
    pub(in crate::memory::heap) fn leave(&self, stream: Option<&Stream>, site: &Site) -> Result<(), Wait> {
        self.close();
        let found = stream.is_none().then(|| self.stream_at_hand()).flatten();
        if let Some(stream) = stream.or(found.as_deref()).filter(|_| self.unfenced_offer().is_some()) {
            let _passes = (stream.steady_for(site)?, stream.context().0.not_held_up(site)?);
            self.fence_offer(stream, true);
        }
        self.collect(None);
        self.forget_if_over(self.state.lock());
        let (Some(heap), Some(_)) = (self.myself.upgrade(), stream) else { return Ok(()) };
        // Its context cannot go until this is over. A primary context never does, so no flush need wait.
        let context = self.state.lock().offers.context.clone();
        let Some(stays) = context.map(|context| context.as_ref().is_permanent()) else {
            self.release_segments();
            return Ok(());
        };
        let finish = move |site: &Site| {
            let outcome = heap.finish_leaving(site).inspect(|()| heap.release_segments());
            outcome.map_err(|wait| if stays && matches!(wait, Wait::Poll) { Wait::Unhurried } else { wait })
        };
        Ok(errand("to take back the memory of a stream", finish)?)
    }

    /// Succeeds once all its stream's work is done, and it has been collected.
    pub(in crate::memory::heap) fn finish_leaving(&self, site: &Site) -> Result<(), Wait> {
        site.permit_driver()?;
        self.unfenced_offer().map_or(Ok(()), |offer| offer.wait_for(site))?;
        self.collect(None);
        if self.state.lock().offers.context.is_none() { Ok(()) } else { Err(Wait::Poll) }
    }
}
