//! Declares a public handle type.

use crate::runtime::table::{Resource, Shared};
use crate::{AnyHandle, Error, Result};

/// A public handle type, as generic code sees it.
pub(crate) trait Handle: Into<AnyHandle> + AsRef<AnyHandle> {
    type Resource: Resource;
    fn wrap(shared: Shared<Self::Resource>) -> Self;
}

/// Declares `$handle`, a counted reference to a `$resource` of kind `$kind`.
macro_rules! handle {
    ($(#[$doc:meta])* $handle:ident($resource:ty) = $kind:ident) => {
        handle!($(#[$doc])* $handle($resource) = $kind, open to pub(crate));
    };
    ($(#[$doc:meta])* $handle:ident($resource:ty) = $kind:ident, open to $visibility:vis) => {
        $(#[$doc])*
        #[derive(Clone)]
        #[repr(transparent)]
        pub struct $handle($visibility crate::runtime::table::Shared<$resource>);

        impl crate::runtime::table::Family for $resource {
            const KIND: crate::Kind = crate::Kind::$kind;
        }

        impl crate::core::declare::Handle for $handle {
            type Resource = $resource;

            #[inline]
            fn wrap(shared: crate::runtime::table::Shared<$resource>) -> Self {
                Self(shared)
            }
        }

        impl AsRef<crate::AnyHandle> for $handle {
            #[inline]
            fn as_ref(&self) -> &crate::AnyHandle {
                self.0.as_any()
            }
        }

        impl From<$handle> for crate::AnyHandle {
            #[inline]
            fn from(handle: $handle) -> Self {
                handle.0.into_any()
            }
        }

        impl TryFrom<crate::AnyHandle> for $handle {
            type Error = crate::Error;

            #[inline]
            fn try_from(handle: crate::AnyHandle) -> crate::Result<Self> {
                handle.downcast().map(Self).map_err(|handle| handle.wrong_kind(crate::Kind::$kind))
            }
        }

        impl PartialEq for $handle {
            #[inline]
            fn eq(&self, other: &Self) -> bool {
                self.0.as_any() == other.0.as_any()
            }
        }

        impl Eq for $handle {}

        impl std::hash::Hash for $handle {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                self.0.as_any().hash(state);
            }
        }

        impl std::fmt::Debug for $handle {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.as_any().fmt(f)
            }
        }
    };
}

/// One of the driver's handles, in a field.
pub(crate) struct Raw<T>(pub *mut T);

// SAFETY: we never dereference it, and the driver takes its handles from any thread.
unsafe impl<T> Send for Raw<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Raw<T> {}

impl<T> Clone for Raw<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Raw<T> {}

/// Checks a raw value that a caller wants to borrow or adopt.
pub(crate) fn non_null<T>(raw: *mut T) -> Result<Raw<T>> {
    if raw.is_null() { Err(Error::invalid("the raw value is NULL")) } else { Ok(Raw(raw)) }
}
