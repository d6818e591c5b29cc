//! Copies and fills.

use std::sync::Arc;

use crate::capture;
use crate::machine::prelude::*;
use crate::machine::storage;
use crate::machine::work::{Op, Span, Work};
use crate::stream::{self, LEGACY};

pub const FAMILY: Family = Family::of(ENTRIES);

pub type Own = ();

/// One end of a copy.
#[derive(Clone, Copy)]
pub enum End {
    /// It must be memory that the driver knows.
    Device(u64),
    /// It may also be pageable memory.
    Any(u64),
}

impl End {
    /// Where its bytes are, and its spans, of which pageable memory has none.
    pub fn cover(self, state: &State, size: usize) -> Result<(u64, Vec<Span>)> {
        let (End::Device(address) | End::Any(address)) = self;
        let spans = Span::cover(state, address, size)?;
        if spans.is_empty() {
            require(matches!(self, End::Any(1..)), INVALID_VALUE)?;
            if !storage::is_mapped(address, size) {
                violation::record(Violation::Crash, format_args!("there is no memory at {address:#x}"));
                return Err(INVALID_VALUE);
            }
        }
        if spans.windows(2).any(|pair| is_on_host(state, &pair[0]) != is_on_host(state, &pair[1])) {
            violation::record(Violation::Crash, "a copy crosses between device and host mappings");
            return Err(INVALID_VALUE);
        }
        Ok((state.regions.on_host(address), spans))
    }
}

fn is_on_host(state: &State, span: &Span) -> bool {
    state.regions.find(span.range.start).is_some_and(|region| region.is_on_host)
}

/// A copy that reads and writes its memory when it runs.
pub fn copy_work(state: &State, to: End, from: End, size: usize) -> Result<Work> {
    let ((to, written), (from, read)) = (to.cover(state, size)?, from.cover(state, size)?);
    // SAFETY: work only runs while its spans exist, and pageable memory is the caller's to keep.
    let run = move || unsafe { std::ptr::copy(from as *const u8, to as *mut u8, size) };
    let op = if written.is_empty() || read.is_empty() { Op::PageableCopy } else { Op::Memory };
    Ok(Work { op: op(Arc::new(run)), spans: [written, read].concat() })
}

pub fn fill_work<T: Copy + Send + Sync + 'static>(
    state: &State,
    to: u64,
    value: T,
    count: usize,
) -> Result<Work> {
    require(to.is_multiple_of(size_of::<T>() as u64), INVALID_VALUE)?;
    let spans = Span::cover_device(state, to, count.checked_mul(size_of::<T>()).ok_or(INVALID_VALUE)?)?;
    require(spans.len() == 1 || !spans.iter().any(|span| is_on_host(state, span)), INVALID_VALUE)?;
    let to = state.regions.on_host(to);
    let run = move || {
        let start = to as *mut T;
        // Doubling is quick even without optimization.
        let mut filled = 1;
        // SAFETY: work only runs while its spans exist, and `count` is not 0.
        unsafe {
            start.write(value);
            while filled < count {
                start.copy_to(start.add(filled), filled.min(count - filled));
                filled *= 2;
            }
        }
    };
    Ok(Work { op: if count == 0 { Op::Nothing } else { Op::Fill(Arc::new(run)) }, spans })
}

/// Outside a capture, the call reads pageable memory before it returns, and waits in order to write it.
fn copy(sim: &mut Sim, to: End, from: End, size: usize, stream: Raw) -> Result {
    stream::wait_for_room(sim, stream)?;
    let stream = stream::resolve(sim, stream)?;
    if size == 0 {
        return Ok(());
    }
    let mut work = copy_work(sim, to, from, size)?;
    if capture::is_capturing(sim, stream) {
        return stream::enqueue(sim, stream, work);
    }
    let (End::Device(to) | End::Any(to), End::Device(from) | End::Any(from)) = (to, from);
    let must_wait = sim.regions.find(to).is_none();
    if !must_wait && sim.regions.find(from).is_none() {
        let to = sim.regions.on_host(to);
        // SAFETY: the caller's promise.
        let staged = unsafe { std::slice::from_raw_parts(from as *const u8, size) }.to_vec();
        // SAFETY: work only runs while its spans exist.
        work.op = Op::Memory(Arc::new(move || unsafe { staged.as_ptr().copy_to(to as *mut u8, size) }));
    }
    stream::enqueue(sim, stream, work)?;
    if must_wait { stream::synchronize(sim, stream) } else { Ok(()) }
}

fn copy_and_wait(sim: &mut Sim, to: End, from: End, size: usize) -> Result {
    copy(sim, to, from, size, LEGACY)?;
    let legacy = stream::find(sim, LEGACY)?;
    stream::synchronize(sim, legacy)
}

fn fill<T: Copy + Send + Sync + 'static>(
    sim: &mut Sim,
    to: u64,
    value: T,
    count: usize,
    stream: Raw,
) -> Result {
    stream::wait_for_room(sim, stream)?;
    let stream = stream::resolve(sim, stream)?;
    if count == 0 {
        Ok(())
    } else {
        fill_work(sim, to, value, count).and_then(|work| stream::enqueue(sim, stream, work))
    }
}

entry_points!(
    #[since(4000, HELD_UP)]
    fn cuMemcpyAsync(sim: &mut Sim, to: u64, from: u64, size: usize, stream: Raw) -> Result {
        copy(sim, End::Any(to), End::Any(from), size, stream)
    }

    #[since(3020, HELD_UP)]
    fn cuMemcpyHtoDAsync_v2(sim: &mut Sim, to: u64, from: u64, size: usize, stream: Raw) -> Result {
        copy(sim, End::Device(to), End::Any(from), size, stream)
    }

    #[since(3020, HELD_UP)]
    fn cuMemcpyDtoHAsync_v2(sim: &mut Sim, to: u64, from: u64, size: usize, stream: Raw) -> Result {
        copy(sim, End::Any(to), End::Device(from), size, stream)
    }

    #[since(3020, HELD_UP)]
    fn cuMemcpyDtoDAsync_v2(sim: &mut Sim, to: u64, from: u64, size: usize, stream: Raw) -> Result {
        copy(sim, End::Device(to), End::Device(from), size, stream)
    }

    #[since(4000, HELD_UP)]
    fn cuMemcpy(sim: &mut Sim, to: u64, from: u64, size: usize) -> Result {
        copy_and_wait(sim, End::Any(to), End::Any(from), size)
    }

    #[since(3020, HELD_UP)]
    fn cuMemcpyHtoD_v2(sim: &mut Sim, to: u64, from: u64, size: usize) -> Result {
        copy_and_wait(sim, End::Device(to), End::Any(from), size)
    }

    #[since(3020, HELD_UP)]
    fn cuMemcpyDtoH_v2(sim: &mut Sim, to: u64, from: u64, size: usize) -> Result {
        copy_and_wait(sim, End::Any(to), End::Device(from), size)
    }

    #[since(3020, HELD_UP)]
    fn cuMemcpyDtoD_v2(sim: &mut Sim, to: u64, from: u64, size: usize) -> Result {
        copy(sim, End::Device(to), End::Device(from), size, LEGACY)
    }

    #[since(3020, HELD_UP)]
    fn cuMemsetD8Async(sim: &mut Sim, to: u64, value: u8, count: usize, stream: Raw) -> Result {
        fill(sim, to, value, count, stream)
    }

    #[since(3020, HELD_UP)]
    fn cuMemsetD16Async(sim: &mut Sim, to: u64, value: u16, count: usize, stream: Raw) -> Result {
        fill(sim, to, value, count, stream)
    }

    #[since(3020, HELD_UP)]
    fn cuMemsetD32Async(sim: &mut Sim, to: u64, value: u32, count: usize, stream: Raw) -> Result {
        fill(sim, to, value, count, stream)
    }

    #[since(3020, HELD_UP)]
    fn cuMemsetD8_v2(sim: &mut Sim, to: u64, value: u8, count: usize) -> Result {
        fill(sim, to, value, count, LEGACY)
    }

    #[since(3020, HELD_UP)]
    fn cuMemsetD32_v2(sim: &mut Sim, to: u64, value: u32, count: usize) -> Result {
        fill(sim, to, value, count, LEGACY)
    }
);
