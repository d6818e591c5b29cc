//! Finds a stream's heaps, which live in its channel.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use super::Heap;
use super::stream::StreamHeap;
use crate::Result;
use crate::core::stream::{BoundStream, Channel, Stream, Tenant};
use crate::os::process;
use crate::runtime::Lock;
use crate::runtime::release::{Site, Wait};

/// The heaps of one channel.
#[derive(Default)]
struct Heaps {
    paged: OnceLock<Arc<StreamHeap>>,
    over_pools: Lock<Vec<Arc<StreamHeap>>>,
}

impl Heaps {
    #[inline(always)]
    fn of(channel: &Channel) -> Option<&Heaps> {
        let tenant = &**channel.tenant.get()?;
        debug_assert!((tenant as &dyn Any).is::<Heaps>());
        // SAFETY: there is no other kind of tenant. To check that would cost each allocation an indirect call.
        Some(unsafe { &*std::ptr::from_ref(tenant).cast() })
    }

    fn all(&self) -> Vec<Arc<StreamHeap>> {
        self.paged.get().into_iter().chain(self.over_pools.lock().iter()).cloned().collect()
    }
}

impl Tenant for Heaps {
    fn leave(&self, stream: &Stream, site: &Site) -> Result<(), Wait> {
        self.all().iter().try_for_each(|heap| heap.leave(Some(stream), site))
    }
}

impl Drop for Heaps {
    fn drop(&mut self) {
        if !process::is_forked() {
            self.all().iter().for_each(|heap| heap.close());
        }
    }
}

/// The channel's part of its device's paged heap, if it has one and that is in use.
#[inline(always)]
pub(crate) fn find_stream_heap(channel: &Channel) -> Option<&StreamHeap> {
    Heaps::of(channel)?.paged.get().map(|own| &**own).filter(|own| !own.heap.is_bypassed())
}

/// The part of `heap` that this thread's work on a bound stream has.
///
/// A stream that may go unannounced leaves memory behind, which then holds its context. So outside primary
/// contexts, which stay anyway, such a stream has none.
pub(crate) fn stream_heap(heap: &Arc<Heap>, stream: &BoundStream) -> Result<Option<Arc<StreamHeap>>> {
    let (context, channel) = (stream.0.context(), stream.0.channel());
    let is_fleeting = stream.0.is_fleeting();
    if heap.device != context.device()
        || channel.is_passing()
        || is_fleeting && !context.retain_if_primary()?
    {
        return Ok(None);
    }
    channel.tenant.get_or_init(|| Box::new(Heaps::default()));
    stream.linger();
    let heaps = Heaps::of(&channel).expect("it has just got its tenant");
    let new = || StreamHeap::new(heap, &stream.0, &channel.timeline);
    if heap.is_paged() {
        return Ok(Some(heaps.paged.get_or_init(new).clone()));
    }
    let mut over_pools = heaps.over_pools.lock();
    if let Some(known) = over_pools.iter().find(|own| Arc::ptr_eq(&own.heap, heap)) {
        return Ok(Some(known.clone()));
    }
    over_pools.retain(|own| !own.heap.is_bypassed());
    over_pools.push(new());
    Ok(over_pools.last().cloned())
}
