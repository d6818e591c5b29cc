//! The driver's stream-ordered allocator, as buffers and heaps call it.

use crate::Result;
use crate::core::capture::{Capture, Clear, Steady};
use crate::core::context::{Context, ContextHandle};
use crate::core::event::is_ready;
use crate::core::stream::Stream;
use crate::core::teardown::{Cost, Teardown};
use crate::driver::{self, CUmemoryPool};
use crate::memory::pool::has_pools;
use crate::runtime::registry;
use crate::runtime::release::Wait;
use crate::runtime::scope::relaxed;

/// Allocates from `pool`, in the order of `stream`, or with none such that the memory is ready at once. `own` gets
/// the address as soon as the driver has given it. Returns whether the stream was passed over, because of a
/// capture.
///
/// # Safety
/// `pool` is alive. `stream` is of `context`, which has been checked.
#[inline(always)]
pub(crate) unsafe fn allocate(
    pool: CUmemoryPool,
    size: usize,
    stream: Option<&Stream>,
    context: &Context,
    own: impl FnOnce(u64),
) -> Result<bool> {
    let allocate = |on| {
        let mut address = 0;
        // SAFETY: the caller's promise, and a side stream lives as long as its context.
        unsafe { driver::cuMemAllocFromPoolAsync(&mut address, size, pool, on) }.map(|()| own(address))
    };
    let steady = stream.map(Stream::steady);
    match steady.as_ref().map(Steady::look).transpose()? {
        Some(Ok(clear)) => clear.enter(|| relaxed(|| allocate(clear.raw.0))).map(|()| false),
        // On a capturing stream this would be a node, whose memory a graph cannot launch twice with.
        _ => relaxed(|| {
            let side = context.side_stream()?;
            // SAFETY: as above.
            allocate(side).and_then(|()| unsafe { driver::cuStreamSynchronize(side) }).map(|()| true)
        }),
    }
}

/// Queues the free of pool memory.
#[inline]
pub(crate) fn free(stream: Clear<'_>, address: u64) -> Result<(), Wait> {
    let context = &stream.context().0;
    let teardown = Teardown::new(Cost::Prompt);
    let mut capture_began = false;
    if stream.is_default() { teardown.inside(context) } else { teardown.of(context) }.call(|| {
        // SAFETY: the stream is alive, and the caller gives the block up.
        unsafe { driver::cuMemFreeAsync(address, stream.raw.0) }.or_else(|error| {
            // Other code has begun a capture since we looked. The driver's refusal leaves it valid.
            capture_began = error.is(driver::CUDA_ERROR_INVALID_VALUE) && stream.capture()? != Capture::None;
            if capture_began { Ok(()) } else { Err(error) }
        })
    })?;
    if capture_began { Err(Wait::Poll) } else { Ok(()) }
}

/// Frees pool memory whose uses are all done. Such memory outlives a reset of `context`.
pub(crate) fn free_idle(context: &Context, address: u64) -> Result<(), Wait> {
    let successor =
        context.is_lost()?.then(|| ContextHandle::primary_uncounted(context.device)).transpose()?;
    let context = successor.as_ref().map_or(context, |successor| &successor.0);
    if context.is_dead()? {
        return Ok(());
    }
    let stream = context.side_stream().inspect_err(|error| _ = context.note_fault(error))?;
    // SAFETY: the stream is alive, and the caller gives the block up.
    Teardown::new(Cost::Prompt).of(context).call(|| unsafe { driver::cuMemFreeAsync(address, stream) })
}

/// Lets the pools see that the frees on our side streams are done, which they are at once. It skips a side stream
/// that an allocation has put behind other work, and returns whether it skipped none.
pub(crate) fn synchronize_side_streams() -> Result<bool> {
    let mut all_idle = true;
    for context in registry::all::<Context>(None) {
        if let Some(stream) = context.side_stream_if_made()
            && !context.is_dead()?
        {
            // SAFETY: the side stream lives as long as its context.
            relaxed(|| unsafe {
                let is_idle = is_ready(driver::cuStreamQuery(stream))?;
                all_idle &= is_idle;
                if is_idle { driver::cuStreamSynchronize(stream) } else { Ok(()) }
            })?;
        }
    }
    Ok(all_idle)
}

/// Gives back the memory that the driver keeps for graphs' allocation nodes, as far as none is running or allocated.
pub(crate) fn trim_allocation_nodes(device: i32) -> Result<()> {
    if has_pools(device)? { relaxed(|| driver::cuDeviceGraphMemTrim(device)) } else { Ok(()) }
}
