//! One resource that is about to be released, and how to tell what became of it.

use cuhandle::{AnyHandle, DevicePtrHandle, StreamHandle};

use crate::support::Witness;

type Work = Box<dyn Fn(&AnyHandle, &StreamHandle)>;

pub struct Subject {
    /// The only reference. None of the closures may hold another.
    pub handle: AnyHandle,
    pub work: Work,
    pub is_gone: Option<Box<dyn Fn() -> bool>>,
    pub is_freed_in_stream_order: bool,
    pub witness: Witness,
    pub afterwards: Box<dyn FnOnce()>,
}

impl Subject {
    /// What the work on a [`buffer`](Self::buffer) fills it with.
    pub const FILLING: u8 = 0xAB;

    /// Work "uses" it by holding it.
    pub fn new(handle: impl Into<AnyHandle>) -> Subject {
        Subject {
            handle: handle.into(),
            work: Box::new(|handle, stream| stream.hold(handle).unwrap()),
            is_gone: None,
            is_freed_in_stream_order: false,
            witness: Witness::default(),
            afterwards: Box::new(|| ()),
        }
    }

    /// Work fills it, and must not reach the next buffer that its row makes.
    pub fn buffer(buffer: DevicePtrHandle) -> Subject {
        Subject::new(buffer).used_by(|buffer: DevicePtrHandle, stream| {
            buffer.fill(0, buffer.size(), Subject::FILLING, stream).unwrap()
        })
    }

    /// `work` queues something that the resource must outlive. The stream may be capturing or held back.
    pub fn used_by<H>(self, work: impl Fn(H, &StreamHandle) + 'static) -> Subject
    where
        H: TryFrom<AnyHandle, Error: std::fmt::Debug>,
    {
        let work = move |handle: &AnyHandle, stream: &_| work(handle.clone().try_into().unwrap(), stream);
        Subject { work: Box::new(work), ..self }
    }

    /// `is_gone` asks the driver, without waiting for any stream. It must say no while the resource is needed,
    /// and yes in the end, even after a reset of the primary context. It is not asked after a kernel fault.
    pub fn gone_when(self, is_gone: impl Fn() -> bool + 'static) -> Subject {
        Subject { is_gone: Some(Box::new(is_gone)), ..self }
    }

    /// It may count as gone while work on its deallocation stream is still queued.
    pub fn freed_in_stream_order(self) -> Subject {
        Subject { is_freed_in_stream_order: true, ..self }
    }

    /// `witness` must see no clean-up while the resource is needed, and all of them in the end.
    pub fn witnessed_by(self, witness: Witness) -> Subject {
        Subject { witness, ..self }
    }

    /// Destroys what was only borrowed, once the library is done. It is skipped if a reset or a fault did that.
    pub fn afterwards(self, clean_up: impl FnOnce() + 'static) -> Subject {
        Subject { afterwards: Box::new(clean_up), ..self }
    }
}
