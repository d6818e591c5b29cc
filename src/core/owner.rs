//! Owners: handles for things of the caller's.

use std::mem::ManuallyDrop;

use crate::Result;
use crate::core::context::ContextHandle;
use crate::core::host::HostHandle;
use crate::core::teardown::run_user_code;
use crate::runtime::Lock;
use crate::runtime::release::{Site, Wait};
use crate::runtime::table::{Description, Lifecycle, Vacancy};

handle! {
    /// A handle for something of the caller's, to use as a keep-alive or to hold on a stream.
    ///
    /// ```no_run
    /// # use cuhandle::*;
    /// # let context = ContextHandle::primary(0)?;
    /// # let stream = StreamHandle::create(&context, StreamFlags::NON_BLOCKING, 0)?;
    /// let data = vec![0u8; 1024];
    /// stream.hold(OwnerHandle::new(None, move || drop(data))?)?;
    /// # Ok::<(), Error>(())
    /// ```
    OwnerHandle(Owner) = OWNER
}

type Destroy = Box<dyn FnOnce() + Send>;

pub(crate) enum Owner {
    Callback {
        /// Never dropped unless it has run, since what it captured is user code too. The lock makes it `Sync`.
        destroy: ManuallyDrop<Lock<Option<Destroy>>>,
        context: Option<ContextHandle>,
        host: Option<HostHandle>,
    },
    Token(HostHandle, u64),
}

impl OwnerHandle {
    /// `destroy` runs once after the last release, on the releasing thread or one of ours, in relaxed capture mode,
    /// and in `context` if one is given and still alive. It does not run in a forked child or during exit.
    pub fn new(
        context: Option<&ContextHandle>,
        destroy: impl FnOnce() + Send + 'static,
    ) -> Result<OwnerHandle> {
        Ok(OwnerHandle(Vacancy::new()?.fill(Owner::callback(None, context, destroy))))
    }

    /// An owner of the library's own.
    pub(crate) fn uncounted(destroy: impl FnOnce() + Send + 'static) -> Result<OwnerHandle> {
        Ok(OwnerHandle(Vacancy::new()?.fill_uncounted(Owner::callback(None, None, destroy))))
    }
}

impl Owner {
    pub fn callback(
        host: Option<&HostHandle>,
        context: Option<&ContextHandle>,
        destroy: impl FnOnce() + Send + 'static,
    ) -> Owner {
        let destroy = ManuallyDrop::new(Lock::new(Some(Box::new(destroy) as _)));
        Owner::Callback { destroy, context: context.cloned(), host: host.cloned() }
    }
}

impl Lifecycle for Owner {
    fn retire(&mut self, site: &Site) -> Result<(), Wait> {
        match self {
            Owner::Callback { destroy, context, host } => {
                let call = || destroy.get_mut().take().into_iter().for_each(|destroy| destroy());
                run_user_code(site, context.as_ref().map(|context| &*context.0), || {
                    _ = HostHandle::run_for(host.as_ref(), call)
                })
            }
            Owner::Token(host, token) => site.permit().map(|()| host.0.hand_back(*token, crate::Status::OK)),
        }
    }

    fn describe(&self, description: &mut Description) {
        match self {
            Owner::Callback { context, host, .. } => {
                description.detail(format_args!("callback")).holds(context).holds(host)
            }
            Owner::Token(host, token) => description.detail(format_args!("token {token}")).holds([host]),
        };
    }
}
