//! Graphics resources, which other code has registered, and their mapped memory.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use crate::core::context::{Member, MemberKind, member_methods};
use crate::core::stream::{BoundStream, StreamHandle};
use crate::core::teardown::{Cost, Teardown};
use crate::driver::{self, CUgraphicsResource, CUgraphicsResource_st, CUstream};
use crate::memory::buffer::{Backing, Buffer, DevicePtrHandle, Location, Origin};
use crate::runtime::release::{Site, Wait};
use crate::runtime::table::{Description, Lifecycle, Vacancy};
use crate::{Error, Result, Status};

const UNMAPPED: u64 = 0;
const CHANGING: u64 = 1;

handle! {
    /// A buffer of a graphics API that is registered with a context, which it holds. An adopted one is
    /// unregistered in the background, after its mapped buffer has gone.
    ///
    /// ```no_run
    /// # use cuhandle::*;
    /// # let context = ContextHandle::primary(0)?;
    /// # let stream = StreamHandle::create(&context, StreamFlags::NON_BLOCKING, 0)?;
    /// # let registered = std::ptr::null_mut();
    /// // SAFETY: it has just come from cuGraphicsGLRegisterBuffer.
    /// let resource = unsafe { GraphicsResourceHandle::adopt(&context, registered) }?;
    /// let buffer = resource.map(&stream)?;
    /// buffer.fill(0, buffer.size(), 0, &stream)?;
    /// # Ok::<(), Error>(())
    /// ```
    GraphicsResourceHandle(Member<Graphics>) = GRAPHICS_RESOURCE
}

member_methods!(GraphicsResourceHandle(CUgraphicsResource), adopt);

#[derive(Default)]
pub(crate) struct Graphics {
    /// `UNMAPPED`, `CHANGING` while a thread maps or unmaps it, or else the number of its `Mapping`.
    mapping: AtomicU64,
}

impl GraphicsResourceHandle {
    /// Maps the resource for the work queued on `stream` from now on, and returns its memory. The buffer holds
    /// the resource, and has `stream` as its deallocation stream. Its last release unmaps in the background,
    /// unless [`unmap`](Self::unmap) came first. It refuses a capturing stream.
    pub fn map(&self, stream: &StreamHandle) -> Result<DevicePtrHandle> {
        static NUMBERS: AtomicU64 = AtomicU64::new(CHANGING + 1);
        let stream = stream.bound_to_share_with(&self.0.context)?;
        let (vacancy, number) = (Vacancy::new()?, NUMBERS.fetch_add(1, SeqCst));
        let (state, mut raw) = (&self.0.state, self.0.raw.0);
        in_context_of(&stream, |on| {
            // SAFETY: the resource and the stream are alive.
            state.change(UNMAPPED, number, || unsafe { driver::cuGraphicsMapResources(1, &mut raw, on) })?;
            let (mut address, mut size) = (0, 0);
            // SAFETY: the resource is mapped.
            let found = unsafe { driver::cuGraphicsResourceGetMappedPointer(&mut address, &mut size, raw) };
            let origin = Origin::Backed(Box::new(Mapping { resource: self.clone(), number }));
            let location = Location::device_memory(self.0.context.device());
            let buffer = Buffer::new(address, size, origin, Some(location), Some((*stream).clone()));
            let buffer = DevicePtrHandle(vacancy.fill(buffer));
            // Not left to the buffer's release, so that a failed call has changed nothing when it returns.
            found.map(|()| buffer).inspect_err(|_| _ = self.unmap_on(number, on))
        })
    }

    /// Gives the memory back to the graphics API on this thread, after the work queued on `stream` so far.
    /// Calls that queue work then refuse the mapped buffer. It refuses a capturing stream.
    ///
    /// # Safety
    /// All work that uses the mapped buffer comes before this point of `stream`, and no graph will use it again.
    pub unsafe fn unmap(&self, stream: &StreamHandle) -> Result<()> {
        let stream = stream.bound_to_share_with(&self.0.context)?;
        match self.0.state.mapping.load(SeqCst) {
            UNMAPPED | CHANGING => Err(not_mapped()),
            number => in_context_of(&stream, |on| self.unmap_on(number, on)),
        }
    }

    /// `stream` is alive, and its context current.
    fn unmap_on(&self, number: u64, stream: CUstream) -> Result<()> {
        let mut raw = self.0.raw.0;
        // SAFETY: the resource and the stream are alive.
        self.0
            .state
            .change(number, UNMAPPED, || unsafe { driver::cuGraphicsUnmapResources(1, &mut raw, stream) })
    }
}

fn in_context_of<T>(stream: &BoundStream, operation: impl FnOnce(CUstream) -> Result<T>) -> Result<T> {
    stream.outside_capture(|raw| stream.0.enter_to_copy(|| operation(raw)))
}

fn not_mapped() -> Error {
    Error::new(Status::from_code(driver::CUDA_ERROR_NOT_MAPPED), "the graphics resource was unmapped")
}

impl Graphics {
    /// Goes from one mapping to another if `call` succeeds. Of two threads that race, one makes its call.
    fn change(&self, from: u64, to: u64, call: impl FnOnce() -> Result<()>) -> Result<()> {
        self.mapping.compare_exchange(from, CHANGING, SeqCst, SeqCst).map_err(|_| match from {
            UNMAPPED => Error::new(
                Status::from_code(driver::CUDA_ERROR_ALREADY_MAPPED),
                "the graphics resource is mapped, or the release of its buffer is still pending",
            ),
            _ => not_mapped(),
        })?;
        let outcome = call();
        self.mapping.store(if outcome.is_ok() { to } else { from }, SeqCst);
        outcome
    }
}

impl MemberKind for Graphics {
    type Target = CUgraphicsResource_st;
    // The probe has no graphics API to ask, so this and unmapping assume the worst.
    const COST: Cost = Cost::Waits;

    unsafe fn destroy(&self, raw: CUgraphicsResource) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { driver::cuGraphicsUnregisterResource(raw) }
    }
}

/// The memory of a resource, from one map to the next unmap.
struct Mapping {
    resource: GraphicsResourceHandle,
    number: u64,
}

impl Backing for Mapping {
    fn free(&mut self, _: u64, _: usize, site: &Site) -> Result<(), Wait> {
        let resource = &self.resource;
        match resource.0.state.mapping.load(SeqCst) {
            CHANGING => Err(Wait::Poll),
            current if current != self.number => Ok(()),
            _ => {
                let context = &resource.0.context.0;
                // Every use is done, so any stream will do, and the side stream is never capturing.
                let unmap = || match resource.unmap_on(self.number, context.side_stream()?) {
                    Err(error) if error.is(driver::CUDA_ERROR_NOT_MAPPED) => Ok(()),
                    outcome => outcome,
                };
                Teardown::new(Cost::Waits).inside(context).run_or_retry(site, unmap)
            }
        }
    }

    fn describe(&self, description: &mut Description) {
        description.holds([&self.resource]);
    }

    fn check(&self) -> Result<()> {
        self.resource.0.check()?;
        if self.resource.0.state.mapping.load(SeqCst) == self.number { Ok(()) } else { Err(not_mapped()) }
    }
}
