//! The everyday allocator, which takes buffers out of heaps.

use std::ops::Range;
use std::sync::Arc;

use super::backing::Backing;
use super::location::Location;
use super::{Buffer, DevicePtrHandle, Origin};
use crate::core::capture::Clear;
use crate::core::stream::{BoundStream, Stream, StreamHandle};
use crate::memory::graph_memory::Temporary;
use crate::memory::heap::{self, Block, Heap, find_stream_heap, stream_heap, untinted};
use crate::memory::pinned::Piece;
use crate::memory::pool::PoolHandle;
use crate::memory::resource::MemoryKind;
use crate::memory::shortage::Need;
use crate::os::threads::Uncancellable;
use crate::runtime::release::{Site, Wait};
use crate::runtime::table::{Description, Vacancy};
use crate::{Error, Result};

/// What the address of every buffer from a heap or a pool is a multiple of.
const USUAL_ALIGNMENT: usize = 256;
/// No device has this much, and a request for less cannot overflow.
const TOO_LARGE: usize = 1 << 56;

impl DevicePtrHandle {
    /// The everyday allocator: stream-ordered, from the device's heap. The address is a multiple of 256.
    ///
    /// Work queued on `stream` from now on may use the buffer; another stream must first wait for this one.
    /// On a capturing stream the memory is allocated outside the capture, and the graph holds it, unless
    /// the stream has a [graph memory](StreamHandle::set_graph_memory).
    ///
    /// # Errors
    /// [`Status::OUT_OF_MEMORY`](crate::Status::OUT_OF_MEMORY), after using all idle memory and waiting for any that
    /// would help.
    pub fn alloc(stream: &StreamHandle, size: usize) -> Result<DevicePtrHandle> {
        DevicePtrHandle::alloc_on(stream.clone(), size)
    }

    /// `alloc`, with a reference that the buffer can keep.
    #[inline(always)]
    pub(crate) fn alloc_on(stream: StreamHandle, size: usize) -> Result<DevicePtrHandle> {
        DevicePtrHandle::alloc_on_bound(stream.into_bound()?, size)
    }

    #[inline(always)]
    pub(crate) fn alloc_on_bound(stream: BoundStream, size: usize) -> Result<DevicePtrHandle> {
        let reused = if stream.0.has_capture()? { Err(stream) } else { DevicePtrHandle::reuse(stream, size) };
        match reused {
            Ok(buffer) => Ok(buffer),
            Err(stream) => DevicePtrHandle::alloc_slowly(None, &stream, size, 1),
        }
    }

    /// A buffer from what `stream` has free, or else the stream back. It has just been found alive and not capturing.
    #[inline(always)]
    pub(crate) fn reuse(stream: BoundStream, size: usize) -> Result<DevicePtrHandle, BoundStream> {
        if (1..TOO_LARGE).contains(&size)
            && let Ok(vacancy) = Vacancy::new()
            && let Some((block, address)) = reuse_on(&stream.0, in_units(size))
        {
            return Ok(DevicePtrHandle::own_block(vacancy, block, address, size, None, stream));
        }
        Err(stream)
    }

    /// Like [`alloc`](Self::alloc), at an address that is a multiple of `alignment`, a power of two.
    pub fn alloc_aligned(stream: &StreamHandle, size: usize, alignment: usize) -> Result<DevicePtrHandle> {
        match check_alignment(alignment)? {
            true => DevicePtrHandle::alloc(stream, size),
            false => DevicePtrHandle::alloc_slowly(None, &*stream.bound()?, size, alignment),
        }
    }

    /// Like [`alloc`](Self::alloc), from `pool`, and straight from the driver unless the pool is a cached one.
    pub fn alloc_from_pool(pool: &PoolHandle, stream: &StreamHandle, size: usize) -> Result<DevicePtrHandle> {
        DevicePtrHandle::alloc_slowly(Some(pool), &*stream.bound()?, size, 1)
    }

    /// No pool means the library's own.
    #[inline(never)]
    fn alloc_slowly(
        pool: Option<&PoolHandle>,
        stream: &BoundStream,
        size: usize,
        alignment: usize,
    ) -> Result<DevicePtrHandle> {
        let _whole = Uncancellable::new();
        let context = stream.0.context();
        let device = pool.map_or(context.device(), |pool| pool.0.device);
        let location = pool.map_or(Location::device_memory(device), |pool| pool.0.location);
        if size == 0 {
            return DevicePtrHandle::empty(location, stream.clone());
        }
        let paged = if pool.is_none_or(|pool| pool.0.is_librarys()) { Heap::paged(device)? } else { None };
        let paged = paged.filter(|heap| !heap.is_bypassed());
        let mut need = Need { device, pool, ..Need::in_context(&context.0, location, size) };
        let slack = alignment.saturating_sub(USUAL_ALIGNMENT);
        let padded =
            size.checked_add(slack).filter(|padded| *padded < TOO_LARGE).ok_or_else(|| need.failure())?;

        if pool.is_none_or(|pool| pool.0.is_librarys() && device == context.device())
            && let Some(buffer) =
                (Need { pool: None, ..need }).meet(|| DevicePtrHandle::from_graph_memory(stream, padded))?
        {
            return buffer.aligned(size, alignment);
        }
        if let Some(heap) = paged {
            let attempt = || DevicePtrHandle::from_heap(heap, None, stream, padded);
            if let Some(buffer) = (Need { pool: None, heap: Some(heap), ..need }).meet(attempt)? {
                return buffer.aligned(size, alignment);
            }
        }
        need.pool = if pool.is_some() { pool } else { PoolHandle::for_alloc(device)? };
        let Some(pool) = need.pool else {
            return DevicePtrHandle::in_context(context, stream.clone(), padded, MemoryKind::Device)?
                .aligned(size, alignment);
        };
        let from_heap = |heap| DevicePtrHandle::from_heap(heap, Some(pool), stream, padded);
        let attempt = || match pool.0.heap.as_ref().map_or(Ok(None), from_heap)? {
            Some(buffer) => Ok(buffer),
            None => DevicePtrHandle::from_driver_pool(pool, stream, padded),
        };
        need.meet(attempt)?.aligned(size, alignment)
    }

    /// `None` unless the stream is in a capture that has a graph memory.
    fn from_graph_memory(stream: &BoundStream, size: usize) -> Result<Option<DevicePtrHandle>> {
        let vacancy = Vacancy::new()?;
        let Some(temporary) = Temporary::allocate(&stream.0, in_units(size))? else { return Ok(None) };
        let (address, capture, location) =
            (temporary.address(), temporary.capture, Location::device_memory(stream.0.context().device()));
        let mut buffer = Buffer::allocated(
            address,
            size,
            Origin::Backed(Box::new(temporary)),
            location,
            stream.clone(),
            vacancy.local(),
        );
        buffer.order.get_mut().uses.belong_to_capture(capture);
        Ok(Some(DevicePtrHandle(vacancy.fill(buffer))))
    }

    /// `None` if the stream can have no part of the heap.
    fn from_heap(
        heap: &Arc<Heap>,
        pool: Option<&PoolHandle>,
        stream: &BoundStream,
        size: usize,
    ) -> Result<Option<DevicePtrHandle>> {
        let Some(own) = stream_heap(heap, stream)? else { return Ok(None) };
        let vacancy = Vacancy::new()?;
        // No gate is needed: if a capture begins after this look, the allocation simply came before it.
        if !stream.0.has_capture()? {
            // A later stream at its address must not be taken for the one that has used this memory.
            if !stream.0.is_assured() {
                stream.0.steady().look()?.map_or(Ok(()), Clear::learn_id)?;
            }
            let (block, address) = own.allocate(in_units(size), &stream.0)?;
            return Ok(Some(DevicePtrHandle::own_block(
                vacancy,
                block,
                address,
                size,
                pool.cloned(),
                stream.clone(),
            )));
        }
        // A graph may be launched on any stream, so its memory must be ready on all.
        let range = heap.lend_ready(in_units(size), &stream.0.context().0)?;
        let (address, lent) =
            (untinted(range.start), Lent { heap: heap.clone(), range, pool: pool.cloned() });
        let origin = Origin::Backed(Box::new(lent));
        let buffer = Buffer::allocated(address, size, origin, heap.location, stream.clone(), vacancy.local());
        DevicePtrHandle(vacancy.fill(buffer)).held_if_capturing(stream).map(Some)
    }

    pub(super) fn from_pinned_heap(
        allocate: impl FnOnce(u64) -> Result<Piece>,
        home: &BoundStream,
        size: usize,
    ) -> Result<DevicePtrHandle> {
        let vacancy = Vacancy::new()?;
        let piece = allocate(in_units(size.min(TOO_LARGE)))?;
        let (address, origin) = (piece.address(), Origin::Backed(Box::new(piece)));
        let buffer =
            Buffer::allocated(address, size, origin, Location::PINNED, home.clone(), vacancy.local());
        Ok(DevicePtrHandle(vacancy.fill(buffer)))
    }

    #[inline(always)]
    fn own_block(
        vacancy: Vacancy,
        block: Block,
        address: u64,
        size: usize,
        pool: Option<PoolHandle>,
        home: BoundStream,
    ) -> DevicePtrHandle {
        let (location, local) = (block.heap().location, vacancy.local());
        DevicePtrHandle(vacancy.fill_with(
            #[inline(always)]
            move || Buffer::allocated(address, size, Origin::Heap(block, pool), location, home, local),
        ))
    }

    /// The first `size` bytes at that alignment, of a new buffer that has room for them.
    fn aligned(self, size: usize, alignment: usize) -> Result<DevicePtrHandle> {
        if alignment <= USUAL_ALIGNMENT {
            return Ok(self);
        }
        self.view((self.0.address as usize).wrapping_neg() % alignment, size)
    }
}

/// Whether every buffer has this alignment anyway.
pub(crate) fn check_alignment(alignment: usize) -> Result<bool> {
    match alignment.is_power_of_two() {
        true => Ok(alignment <= USUAL_ALIGNMENT),
        false => Err(Error::invalid(format!("the alignment {alignment} is no power of two"))),
    }
}

/// No closure has a part in this, since one that is not inlined passes the block through memory, at a stall's cost.
#[inline(always)]
fn reuse_on(stream: &Stream, size: u64) -> Option<(Block, u64)> {
    find_stream_heap(&stream.channel())?.reuse(size)
}

#[inline(always)]
fn in_units(size: usize) -> u64 {
    (size as u64 + heap::UNIT - 1) & !(heap::UNIT - 1)
}

/// Memory of a heap's that belongs to no stream.
struct Lent {
    heap: Arc<Heap>,
    range: Range<u64>,
    pool: Option<PoolHandle>,
}

impl Backing for Lent {
    fn free(&mut self, _: u64, _: usize, _: &Site) -> Result<(), Wait> {
        self.heap.take_back(self.range.clone());
        Ok(())
    }

    fn describe(&self, description: &mut Description) {
        description.holds(&self.pool);
    }
}
