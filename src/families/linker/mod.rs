//! Linker states: the driver's own linker, which joins pieces of device code into a cubin.

mod exit;
mod home;

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::{Mutex, OnceLock};

use exit::Step;
use home::Home;

use crate::core::context::{ContextHandle, Member, MemberKind, member_methods};
use crate::core::declare::Raw;
use crate::core::teardown::Cost;
use crate::driver::{self, CUlinkState, CUlinkState_st};
use crate::families::library::CompilerLog;
use crate::families::library::image;
use crate::runtime::lock;
use crate::{Error, Result};

handle! {
    /// A link in progress, and then its result. It holds its context, for whose device it links.
    ///
    /// One that we create works on any thread. Borrow or adopt one only on the thread that made it, and use it there:
    /// the driver allows no other. Unless [`complete`](Self::complete) has succeeded, a drop elsewhere is a reported leak.
    ///
    /// ```no_run
    /// # use cuhandle::*;
    /// # let context = ContextHandle::primary(0)?;
    /// # let ptx = b".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry nop() { ret; }";
    /// let linker = LinkerHandle::create(&context)?;
    /// // SAFETY: the input is PTX, and the output is the compiler's.
    /// let library = unsafe {
    ///     linker.add(LinkInput::Ptx, ptx, c"nop.ptx")?;
    ///     LibraryHandle::load(linker.complete()?)
    /// }?;
    /// # Ok::<(), Error>(())
    /// ```
    LinkerHandle(Member<Linker>) = LINKER
}

member_methods!(LinkerHandle(CUlinkState));

#[derive(Default)]
pub(crate) struct Linker {
    home: Home,
    /// Only a state that we created has one. The lock also keeps two threads from using one state at once.
    log: Mutex<Option<CompilerLog>>,
    cubin: OnceLock<Box<[u8]>>,
}

/// What a piece of code is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(i32)]
pub enum LinkInput {
    /// A relocatable cubin.
    Cubin = driver::CU_JIT_INPUT_CUBIN,
    /// PTX, which need not end in NUL.
    Ptx = driver::CU_JIT_INPUT_PTX,
    /// A fatbin.
    Fatbin = driver::CU_JIT_INPUT_FATBINARY,
    /// A host object file with device code in it.
    Object = driver::CU_JIT_INPUT_OBJECT,
    /// An archive of such object files.
    Archive = driver::CU_JIT_INPUT_LIBRARY,
}

impl LinkerHandle {
    /// Begins a link for the device of `context`.
    pub fn create(context: &ContextHandle) -> Result<LinkerHandle> {
        let make = || {
            let (home, log) = (Home::spawn()?, CompilerLog::new());
            let lent = log.clone();
            let raw = home.run(move || {
                let (mut raw, (options, values, count)) = (null_mut(), lent.options());
                // SAFETY: the driver keeps these pointers, and the log stays in place for as long as the state.
                unsafe { driver::cuLinkCreate(count, options, values, &mut raw) }.map(|()| Raw(raw))
            })?;
            exit::watch_after(Step::Create);
            Ok((raw.0, Linker { home, log: Mutex::new(Some(log)), cubin: OnceLock::new() }))
        };
        Member::create(context, None, make).map(LinkerHandle)
    }

    /// Takes over `raw`, which goes with the last handle. After a failure it is still the caller's.
    ///
    /// # Safety
    /// `raw` is a linker state that this thread made in `context`, and that no one else will destroy.
    pub unsafe fn adopt(context: &ContextHandle, raw: CUlinkState) -> Result<LinkerHandle> {
        // SAFETY: the caller's promise.
        unsafe { Member::adopt(context, raw, None) }
            .map(LinkerHandle)
            .inspect(|_| exit::watch_after(Step::Create))
    }

    /// Adds a copy of `code`, which messages call `name`. If it is rejected, the error has the
    /// [`compiler_log`](Error::compiler_log), unless the state was borrowed or adopted.
    ///
    /// # Safety
    /// The driver trusts the inside of everything but PTX, so that must be what a compiler wrote.
    pub unsafe fn add(&self, input: LinkInput, code: &[u8], name: &CStr) -> Result<()> {
        let (mut copy, name) = (image::prepare(code)?, name.to_owned());
        let size = image::without_mark(code).len() + usize::from(input == LinkInput::Ptx);
        // SAFETY: the caller's promise; the copy has a NUL after the code, and there are no options.
        let add = move |raw| unsafe {
            let code = copy.as_mut_ptr().cast();
            driver::cuLinkAddData(raw, input as i32, code, size, name.as_ptr(), 0, null_mut(), null_mut())
        };
        self.step(|linker, raw| match linker.cubin.get() {
            Some(_) => Err(Error::invalid("the link is complete")),
            None => linker.run(raw, add).inspect(|()| exit::watch_after(Step::Add)),
        })
    }

    /// Links what was added, and returns the cubin. Later calls return the same one.
    pub fn complete(&self) -> Result<&[u8]> {
        let complete = |raw| {
            let (mut code, mut size) = (null_mut(), 0);
            // SAFETY: the state is alive, and so is the cubin that it gives. We copy that, since a reset frees it.
            unsafe {
                driver::cuLinkComplete(raw, &mut code, &mut size)?;
                Ok(std::slice::from_raw_parts(code.cast::<u8>(), size).into())
            }
        };
        self.step(|linker, raw| match linker.cubin.get() {
            Some(cubin) => Ok(&**cubin),
            None => {
                let cubin = linker.run(raw, complete)?;
                exit::watch_after(Step::Complete);
                Ok(&**linker.cubin.get_or_init(|| cubin))
            }
        })
    }

    fn step<'a, T>(&'a self, step: impl FnOnce(&'a Linker, CUlinkState) -> Result<T>) -> Result<T> {
        self.0.with_raw(|raw| {
            let log = lock(&self.0.state.log);
            // SAFETY: the driver writes to it only during a step, and we have the lock.
            let text = || log.as_ref().map(|log| unsafe { log.text() }).unwrap_or_default();
            // The driver appends to what earlier steps wrote.
            let earlier = text();
            step(&self.0.state, raw).map_err(|error| {
                let text = text();
                error.with_compiler_log(text.strip_prefix(&earlier).unwrap_or(&text).trim_start().into())
            })
        })
    }
}

impl Linker {
    fn run<T: Send + 'static>(
        &self,
        raw: CUlinkState,
        call: impl FnOnce(CUlinkState) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let raw = Raw(raw);
        // The braces make the closure take the wrapper, not its field.
        self.home.run(move || call({ raw }.0))
    }
}

impl MemberKind for Linker {
    type Target = CUlinkState_st;
    const COST: Cost = Cost::Prompt;

    unsafe fn destroy(&self, raw: CUlinkState) -> Result<()> {
        // SAFETY: the caller's promise.
        let destroy = |raw| unsafe { driver::cuLinkDestroy(raw) };
        // A complete one can go on any thread (`link_destroyed_elsewhere` in the probe).
        exit::unless_exiting(
            || if self.cubin.get().is_some() { destroy(raw) } else { self.run(raw, destroy) },
        )
    }
}
