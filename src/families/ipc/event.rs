//! Events between processes.

use std::ptr::null_mut;

use crate::core::context::ContextHandle;
use crate::core::event::{Event, EventHandle};
use crate::core::imports::Import;
use crate::core::imports::import;
use crate::driver::{self, CUevent, CUipcEventHandle};
use crate::runtime::scope::relaxed;

use super::IpcDescriptor;
use crate::{Error, Kind, Result};

impl EventHandle {
    /// Describes an event that was created with [`INTERPROCESS`](crate::EventFlags::INTERPROCESS) to other
    /// processes. Keep it for as long as they use it.
    pub fn export(&self) -> Result<IpcDescriptor> {
        self.0.check_exportable()?;
        let (raw, mut data) = (self.raw()?, CUipcEventHandle::default());
        // SAFETY: the event is alive, and its context is current: in another, the driver crashes.
        self.context().invoke(|| relaxed(|| unsafe { driver::cuIpcGetEventHandle(&mut data, raw) }))?;
        Ok(IpcDescriptor {
            driver_data: data.reserved,
            ..IpcDescriptor::new(Kind::EVENT, self.context().device())?
        })
    }

    /// Opens another process's event in `context`, which may be of any device. Importing it there again gives
    /// the same handle.
    pub fn import(context: &ContextHandle, descriptor: &IpcDescriptor) -> Result<EventHandle> {
        descriptor.expect(Kind::EVENT)?;
        context.invoke(|| import(descriptor.export(), &ImportEvent { context, descriptor }).map(EventHandle))
    }
}

struct ImportEvent<'a> {
    context: &'a ContextHandle,
    descriptor: &'a IpcDescriptor,
}

impl Import for ImportEvent<'_> {
    type Resource = Event;

    fn scope(&self) -> u64 {
        self.context.0.id
    }

    fn open(&self) -> Result<u64> {
        let (mut raw, data) = (null_mut(), CUipcEventHandle { reserved: self.descriptor.driver_data });
        // SAFETY: the data came from the driver of another process, and this one checks it.
        match unsafe { driver::cuIpcOpenEventHandle(&mut raw, data) } {
            // The context is fine: this is how the driver says it.
            Err(error) if error.is(driver::CUDA_ERROR_INVALID_CONTEXT) => {
                Err(Error::invalid("a process cannot import its own event"))
            }
            outcome => outcome.map(|()| raw as u64),
        }
    }

    fn own(&self, raw: u64) -> Event {
        Event::imported(raw as CUevent, self.context)
    }
}
