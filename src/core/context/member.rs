//! Members: resources that belong to one context, die with it, and are destroyed by one call made inside it.

use super::ContextHandle;
use crate::core::declare::{Raw, non_null};
use crate::core::teardown::{Cost, Teardown};
use crate::runtime::ownership::Ownership;
use crate::runtime::registry::{self, Key};
use crate::runtime::release::{Site, Wait};
use crate::runtime::scope::relaxed;
use crate::runtime::table::{Description, Family, Lifecycle, Shared, Vacancy};
use crate::runtime::unmeasured::{Unmeasured, UnmeasuredFree};
use crate::{AnyHandle, Result};

/// What sets one kind of member apart. The default value is that of a borrowed one.
pub(crate) trait MemberKind: Default + Send + Sync + 'static {
    /// What the driver's handle points to.
    type Target;
    /// That of `destroy`.
    const COST: Cost;
    /// Whether `destroy` gives device memory back.
    const HAS_MEMORY: bool = false;

    /// # Safety
    /// `raw` is ours, this is its last use, and its context is current.
    unsafe fn destroy(&self, raw: *mut Self::Target) -> Result<()>;
}

pub(crate) struct Member<K: MemberKind> {
    pub raw: Raw<K::Target>,
    pub context: ContextHandle,
    /// Also keeps what the member is made over, such as a texture's array.
    pub ownership: Ownership,
    pub state: K,
    free: UnmeasuredFree,
}

impl<K: MemberKind> Member<K> {
    fn new(raw: Raw<K::Target>, context: &ContextHandle, ownership: Ownership, state: K) -> Self {
        Member { raw, context: context.clone(), ownership, state, free: UnmeasuredFree::default() }
    }

    fn memory(&self) -> Option<Unmeasured> {
        (K::HAS_MEMORY && self.ownership.is_owned()).then_some(Unmeasured::On(self.context.0.device))
    }
}

impl<K: MemberKind> Member<K>
where
    Self: Family,
{
    /// Owns what `make` returns when run inside `context`, and holds `backing` until that is destroyed.
    pub fn create(
        context: &ContextHandle,
        backing: Option<&AnyHandle>,
        make: impl FnOnce() -> Result<(*mut K::Target, K)>,
    ) -> Result<Shared<Self>> {
        context.construct(|vacancy| {
            let (raw, state) = make()?;
            let ownership = Ownership::owned();
            backing.inspect(|&backing| ownership.keep(backing.clone()));
            let member = vacancy.fill(Member::new(Raw(raw), context, ownership, state));
            registry::insert(Self::key(context, raw), &member);
            Ok(member)
        })
    }

    /// # Safety
    /// `raw` is of this kind and of `context`, and stays so for as long as the handle is used.
    pub unsafe fn borrow(
        context: &ContextHandle,
        raw: *mut K::Target,
        keep_alive: Option<&AnyHandle>,
    ) -> Result<Shared<Self>> {
        let raw = non_null(raw)?;
        context.0.check()?;
        let member = Member::new(raw, context, Ownership::default(), K::default());
        let make = || Ok(Vacancy::new()?.fill(member));
        let member = registry::find_or_insert(Self::key(context, raw.0), |_| true, make)?;
        member.as_any().keep_alive(keep_alive);
        Ok(member)
    }

    /// # Safety
    /// `raw` is of this kind and of `context`, and no one else will destroy it.
    pub unsafe fn adopt(
        context: &ContextHandle,
        raw: *mut K::Target,
        backing: Option<&AnyHandle>,
    ) -> Result<Shared<Self>> {
        // SAFETY: the caller's promise.
        unsafe { Self::borrow(context, raw, backing) }.inspect(|member| member.ownership.adopt())
    }

    fn key(context: &ContextHandle, raw: *mut K::Target) -> Key {
        Key::within(context.0.root().id, raw)
    }

    /// The raw value for a caller, unless it has died with its context.
    pub fn checked_raw(&self) -> Result<*mut K::Target> {
        self.context.0.check_unless_in_callback().map(|()| self.raw.0)
    }

    /// The context for a caller.
    pub fn callers_context(&self) -> &ContextHandle {
        self.context.as_ref().count_as_live();
        &self.context
    }

    /// Runs driver calls on the raw value: inside its context, and such that they spoil no capture.
    pub fn with_raw<T>(&self, operation: impl FnOnce(*mut K::Target) -> Result<T>) -> Result<T> {
        self.context.within(|| relaxed(|| operation(self.raw.0)))
    }
}

impl<K: MemberKind> Lifecycle for Member<K> {
    fn retire(&mut self, site: &Site) -> Result<(), Wait> {
        if !self.ownership.is_owned() {
            return Ok(());
        }
        self.free.begin(self.memory());
        // What was made in a green context outlives it, so it goes by the primary one.
        let context = self.context.0.root();
        // SAFETY: it is ours, this is the last use, and the teardown enters its context.
        let destroy = || unsafe { self.state.destroy(self.raw.0) };
        Teardown::new(K::COST)
            .inside(context)
            .run(site, destroy)
            .inspect_err(|wait| self.free.end_if_failed(wait))
    }

    fn describe(&self, description: &mut Description) {
        description.detail(format_args!("{:p}", self.raw.0)).holds([&self.context]);
        description.unmeasured = self.memory();
    }

    fn ownership(&self) -> Option<&Ownership> {
        Some(&self.ownership)
    }

    fn check(&self) -> Result<()> {
        self.context.0.check()
    }
}

/// Gives the handle type of a member its `borrow`, `raw` and `context`, and with `adopt` that too.
macro_rules! member_methods {
    ($handle:ident($raw:ty), adopt) => {
        member_methods!($handle($raw));

        impl $handle {
            /// Takes over `raw`, which goes with the last handle. After a failure it is still the caller's.
            ///
            /// # Safety
            /// `raw` is valid, belongs to `context`, and no one else will destroy it.
            pub unsafe fn adopt(context: &crate::ContextHandle, raw: $raw) -> Result<$handle> {
                // SAFETY: the caller's promise.
                unsafe { Member::adopt(context, raw, None) }.map($handle)
            }
        }
    };
    ($handle:ident($raw:ty)) => {
        impl $handle {
            /// A handle that never destroys `raw`, and that holds `keep_alive`. If `raw` is known, it is the
            /// known handle.
            ///
            /// # Safety
            /// `raw` belongs to `context`, and stays valid for as long as this handle is used.
            pub unsafe fn borrow(
                context: &crate::ContextHandle,
                raw: $raw,
                keep_alive: Option<&crate::AnyHandle>,
            ) -> Result<$handle> {
                // SAFETY: the caller's promise.
                unsafe { Member::borrow(context, raw as _, keep_alive) }.map($handle)
            }

            /// The driver's handle, valid while this one is held. After queuing work with it, have the stream
            /// [`hold`](crate::StreamHandle::hold) this handle.
            pub fn raw(&self) -> Result<$raw> {
                self.0.checked_raw().map(|raw| raw as _)
            }

            /// The context that it belongs to.
            pub fn context(&self) -> &crate::ContextHandle {
                self.0.callers_context()
            }
        }
    };
}

pub(crate) use member_methods;
