//! What a row makes its subject from.

use std::rc::Rc;
use std::sync::LazyLock;

use cuhandle::raw::{CUcontext, CUstream};
use cuhandle::{
    CaptureMode, ContextHandle, DevicePtrHandle, OwnerHandle, PoolHandle, StreamFlags, StreamHandle,
};

use crate::common::*;

/// What lasts for a whole test. Making it leaves the primary context current.
pub struct Stage {
    pub context: ContextHandle,
    /// Another context on the same device, which the library does not know yet.
    pub other_context: CUcontext,
    pub pool: PoolHandle,
    pub cached_pool: PoolHandle,
    pub host_pool: PoolHandle,
}

impl Stage {
    pub fn new() -> Rc<Stage> {
        static OTHER_CONTEXT: LazyLock<Sent<CUcontext>> = LazyLock::new(|| {
            checks::leave_until_exit("context");
            Sent(create_raw_context(0))
        });
        let context = primary();
        cu!(cuCtxSetCurrent(context.raw().unwrap()));
        make_what_lasts_until_exit(&context);
        // Released pools are kept for reuse, so with these there a row's own pools leave no more behind.
        drop([(); 4].map(|()| new_pool()));
        Rc::new(Stage {
            context,
            other_context: OTHER_CONTEXT.get(),
            pool: new_pool(),
            cached_pool: pool_with(|options| options.cached = true),
            host_pool: pool_with(|options| options.pinned_host = true),
        })
    }
}

/// The library's own pool, and its stream for allocating in a capture, would otherwise look like leaks.
fn make_what_lasts_until_exit(context: &ContextHandle) {
    PoolHandle::library(0).unwrap();
    let stream = new_stream(context);
    stream.begin_capture(CaptureMode::Relaxed).unwrap();
    DevicePtrHandle::alloc_from_pool(&new_pool(), &stream, 1).unwrap();
    stream.end_capture().unwrap();
    drop(stream);
    flush();
}

/// The varieties of stream that a resource can belong to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Home {
    Created,
    Blocking,
    /// With no keep-alive.
    Borrowed,
    KeptAlive,
    Legacy,
    PerThread,
}

impl Home {
    pub const ALL: [Home; 6] =
        [Home::Created, Home::Blocking, Home::Borrowed, Home::KeptAlive, Home::Legacy, Home::PerThread];
}

/// The stage, and a stream for one subject.
pub struct Scene {
    stage: Rc<Stage>,
    pub stream: StreamHandle,
    pub home: Home,
    /// Destroys a borrowed stream as soon as the scene is dropped.
    _lender: Option<OwnerHandle>,
}

impl Scene {
    pub fn new(stage: &Rc<Stage>, home: Home) -> Scene {
        let (context, mut lender) = (&stage.context, None);
        let stream = match home {
            Home::Created => StreamHandle::create(context, StreamFlags::NON_BLOCKING, 0),
            Home::Blocking => StreamHandle::create(context, StreamFlags::empty(), 0),
            Home::Borrowed | Home::KeptAlive => {
                let raw: CUstream = cu_get!(cuStreamCreate(_, 1));
                let owner = lender.insert(stream_owner(context, raw));
                // SAFETY: the owner destroys it, after the scene's buffers are released.
                unsafe { StreamHandle::borrow(raw, (home == Home::KeptAlive).then_some(owner.as_ref())) }
            }
            Home::Legacy => StreamHandle::legacy(Some(context)),
            Home::PerThread => StreamHandle::per_thread(Some(context)),
        };
        Scene { stage: stage.clone(), stream: stream.unwrap(), home, _lender: lender }
    }

    /// A scene on the same stage, with a new stream.
    pub fn beside(&self) -> Scene {
        Scene::new(&self.stage, Home::Created)
    }
}

fn stream_owner(context: &ContextHandle, raw: CUstream) -> OwnerHandle {
    let (context, raw) = (context.clone(), Sent(raw));
    // A reset takes the stream with it, and a fault makes the call fail.
    let destroy = move || _ = context.raw().map(|_| try_cu!(cuStreamDestroy_v2(raw.get())));
    OwnerHandle::new(None, destroy).unwrap()
}

impl std::ops::Deref for Scene {
    type Target = Stage;

    fn deref(&self) -> &Stage {
        &self.stage
    }
}
