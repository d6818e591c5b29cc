//! Graph memory: a capture reuses its temporaries, and graphs share the pages that hold nothing else.
//!
//! Each capture has an `Arena`: addresses of its own, over pages of its own. When the capture is over, the pages
//! with no live buffer are replaced by the shared ones. Until we know that it is over, it only takes more memory.

mod ancestors;
mod arena;
mod scratch;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use scratch::Scratch;

use crate::core::stream::{Stream, StreamHandle};
use crate::memory::buffer::Backing;
use crate::memory::heap::{Paging, no_virtual_memory};
use crate::memory::usage::amount;
use crate::runtime::release::{Site, Wait};
use crate::runtime::table::{Description, Family, Lifecycle, Vacancy};
use crate::runtime::unmeasured::Unmeasured;
use crate::runtime::{lock, registry};
use crate::{Error, Kind, Result, Status};

handle! {
    /// Memory for captures. A capture reuses the buffers that are released in it, and the graphs that use one graph
    /// memory share the pages that hold only such temporaries. So our launches of those graphs never overlap.
    ///
    /// ```no_run
    /// # use cuhandle::*;
    /// # let stream = StreamHandle::create(&ContextHandle::primary(0)?, StreamFlags::NON_BLOCKING, 0)?;
    /// let memory = GraphMemoryHandle::create(0)?;
    /// let capture = stream.capture(CaptureMode::Global, Some(&memory))?;
    /// for value in 0..100 {
    ///     // All hundred are the same megabyte.
    ///     DevicePtrHandle::alloc(&stream, 1 << 20)?.fill(0, 1 << 20, value, &stream)?;
    /// }
    /// capture.end()?.instantiate(0)?.launch(&stream)?;
    /// # Ok::<(), Error>(())
    /// ```
    GraphMemoryHandle(GraphMemory) = GRAPH_MEMORY
}

pub(crate) struct GraphMemory(Arc<Scratch>);

impl GraphMemoryHandle {
    /// Creates a graph memory for `device`. It has memory only while it has graphs or buffers.
    ///
    /// # Errors
    /// [`Status::UNSUPPORTED`] on a device without virtual memory.
    pub fn create(device: i32) -> Result<GraphMemoryHandle> {
        let (vacancy, paging) =
            (Vacancy::new()?, Paging::of(device)?.ok_or_else(|| no_virtual_memory(device))?);
        Ok(GraphMemoryHandle(vacancy.fill(GraphMemory(Scratch::new(paging)))))
    }

    /// Makes this the stream's graph memory until `end_loan_to`. Threads that race for the stream may end their loans
    /// in any order, so only the last brings back what the stream had before the first.
    pub(crate) fn lend_to(&self, stream: &StreamHandle) -> Result<()> {
        let bound = stream.bound()?;
        let channel = bound.0.channel();
        let (mut loans, before) = (lock(&channel.memory_loans), stream.graph_memory()?);
        stream.set_graph_memory(Some(self))?;
        loans.get_or_insert((0, before.map(Into::into))).0 += 1;
        Ok(())
    }

    pub(crate) fn end_loan_to(stream: &StreamHandle) -> Result<()> {
        let bound = stream.bound()?;
        let channel = bound.0.channel();
        let mut loans = lock(&channel.memory_loans);
        let is_last = |(count, _): &mut (usize, _)| {
            *count -= 1;
            *count == 0
        };
        let Some((_, before)) = loans.take_if(is_last) else { return Ok(()) };
        stream.set_graph_memory(before.map(GraphMemoryHandle::try_from).transpose()?.as_ref())
    }

    /// The graph memory for an allocation in the active capture `id` of `stream`: its own, or else that of another
    /// stream in the capture.
    fn for_capture(stream: &Stream, id: u64) -> Result<Option<Arc<Scratch>>> {
        let all = Scratch::all(stream.context().device());
        let known = scratch_of(stream).or_else(|| all.iter().find(|scratch| scratch.has_arena(id)).cloned());
        if known.is_some() || all.is_empty() {
            return Ok(known);
        }
        for other in registry::all::<Stream>(Some(stream.context().0.id)) {
            if let Some(scratch) = scratch_of(&other).filter(|_| other.is_assured())
                && other.capture_id()? == Some(id)
            {
                return Ok(Some(scratch));
            }
        }
        Ok(None)
    }

    /// Whether a stream that we can ask has `scratch`, and is in another capture than that of `stream`, which is `id`.
    fn is_set_in_another_capture(scratch: &Arc<Scratch>, stream: &Stream, id: u64) -> Result<bool> {
        for other in registry::all::<Stream>(Some(stream.context().0.id)) {
            let has_it =
                other.is_assured() && scratch_of(&other).is_some_and(|own| Arc::ptr_eq(&own, scratch));
            if has_it && other.capture_id()?.is_some_and(|own| own != id) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn scratch_of(stream: &Stream) -> Option<Arc<Scratch>> {
    let handle = stream.channel().graph_memory.lock().clone()?;
    Some(handle.downcast_ref::<GraphMemory>()?.0.clone())
}

impl StreamHandle {
    /// Makes [`DevicePtrHandle::alloc`](crate::DevicePtrHandle::alloc) take from `memory` in this stream's captures,
    /// whoever begins them. With `None` it takes ordinary memory, of which the graph keeps every buffer to itself.
    ///
    /// If other code has ended a capture that used the previous graph memory, this waits for the context's work, and
    /// lets that graph share its pages. So does the first allocation of the next capture. No thread may launch that
    /// graph by its raw value meanwhile.
    pub fn set_graph_memory(&self, memory: Option<&GraphMemoryHandle>) -> Result<()> {
        let stream = self.bound()?;
        let (device, channel) = (stream.0.context().device(), stream.0.channel());
        if let Some(other) = memory.map(|memory| memory.0.0.device).filter(|other| *other != device) {
            let cause = format!("the graph memory is on device {other}, and the stream on device {device}");
            return Err(Error::new(Status::WRONG_CONTEXT, cause));
        }
        stream.graph_memory()?.map_or(Ok(()), |previous| previous.0.0.settle_unseen_ends(&stream.0))?;
        // A caller who names the raw stream must find this same one.
        if memory.is_some() && stream.0.context().retain_if_primary()? {
            stream.linger();
        }
        let _replaced = std::mem::replace(&mut *channel.graph_memory.lock(), memory.cloned().map(Into::into));
        Ok(())
    }

    /// What [`set_graph_memory`](Self::set_graph_memory) has set.
    pub fn graph_memory(&self) -> Result<Option<GraphMemoryHandle>> {
        let known = self.bound()?.0.channel().graph_memory.lock().clone();
        known.map(GraphMemoryHandle::try_from).transpose()
    }
}

impl Lifecycle for GraphMemory {
    fn retire(&mut self, _: &Site) -> Result<(), Wait> {
        Ok(())
    }

    fn describe(&self, description: &mut Description) {
        match self.0.try_summary() {
            Some(summary) => description.detail(format_args!("{summary}")),
            None => description.detail(format_args!("on device {}", self.0.device)).in_use(),
        };
    }
}

/// What a capture's graph holds in place of its buffers. With it go the pages that no buffer needs.
pub(crate) struct GraphPages {
    pub scratch: Arc<Scratch>,
    pub capture: u64,
}

impl Family for GraphPages {
    const KIND: Kind = Kind::GRAPH_PAGES;
}

impl Lifecycle for GraphPages {
    fn retire(&mut self, site: &Site) -> Result<(), Wait> {
        site.permit_driver()?;
        Ok(self.scratch.end_graph(self.capture)?)
    }

    fn describe(&self, description: &mut Description) {
        let device = self.scratch.device;
        match self.scratch.try_own_bytes(self.capture) {
            Some(own) => {
                description.detail(format_args!("{} of its own", amount(own))).memory = Some((device, own))
            }
            None => {
                description.detail(format_args!("on device {device}")).in_use().unmeasured =
                    Some(Unmeasured::On(device))
            }
        }
    }
}

/// A buffer's part of an arena.
pub(crate) struct Temporary {
    scratch: Arc<Scratch>,
    pub capture: u64,
    range: Range<u64>,
}

impl Temporary {
    /// `size` bytes for the capture of `stream`, unless that is not active or has no graph memory.
    pub fn allocate(stream: &Stream, size: u64) -> Result<Option<Temporary>> {
        let Some(capture) = stream.has_capture()?.then(|| stream.capture_id()).transpose()?.flatten() else {
            return Ok(None);
        };
        let Some(scratch) = GraphMemoryHandle::for_capture(stream, capture)? else { return Ok(None) };
        if !scratch.has_arena(capture) {
            scratch.settle_unseen_ends(stream)?;
        }
        let range = scratch.allocate(&stream.steady(), capture, size)?;
        Ok(range.map(|range| Temporary { scratch, capture, range }))
    }

    pub fn address(&self) -> u64 {
        self.range.start
    }

    /// Lets its capture reuse it in work that comes after the nodes `after`.
    pub fn recycle(&self, after: &[usize]) {
        self.scratch.recycle(self.capture, self.range.clone(), after);
    }
}

impl Backing for Temporary {
    fn free(&mut self, _: u64, _: usize, site: &Site) -> Result<(), Wait> {
        site.permit_driver()?;
        self.scratch.end_buffer(self.capture, self.range.clone());
        Ok(())
    }

    fn describe(&self, description: &mut Description) {
        description.detail(format_args!(", in graph memory"));
    }
}
