//! A pool's attributes.

use crate::driver::{self, CUmemoryPool};
use crate::memory::heap::Heap;
use crate::{Error, Result};

/// One of the driver's `CU_MEMPOOL_ATTR_` values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolAttribute(pub i32);

impl PoolAttribute {
    /// 0 or 1: whether memory freed on a stream that this one waited for may be reused.
    pub const REUSE_FOLLOW_EVENT_DEPENDENCIES: Self =
        Self(driver::CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES);
    /// 0 or 1: whether memory whose free has completed may be reused on any stream.
    pub const REUSE_ALLOW_OPPORTUNISTIC: Self = Self(driver::CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC);
    /// 0 or 1: whether the driver may make a stream wait for another's free in order to reuse it.
    pub const REUSE_ALLOW_INTERNAL_DEPENDENCIES: Self =
        Self(driver::CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES);
    /// The bytes that the pool keeps at a synchronization.
    pub const RELEASE_THRESHOLD: Self = Self(driver::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
    /// The bytes that the pool has now. Read-only.
    pub const RESERVED_MEM_CURRENT: Self = Self(driver::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
    /// The most that it has had. Setting 0 resets it.
    pub const RESERVED_MEM_HIGH: Self = Self(driver::CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH);
    /// The bytes allocated from it now, with those that streams keep for reuse. Read-only.
    pub const USED_MEM_CURRENT: Self = Self(driver::CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
    /// The most that has been allocated. Setting 0 resets it.
    pub const USED_MEM_HIGH: Self = Self(driver::CU_MEMPOOL_ATTR_USED_MEM_HIGH);

    /// Whether the driver takes it as an `int`. We cannot know the width of one that we do not know.
    fn is_switch(self) -> Result<bool> {
        if !(Self::REUSE_FOLLOW_EVENT_DEPENDENCIES.0..=Self::USED_MEM_HIGH.0).contains(&self.0) {
            return Err(Error::invalid(format!("unknown pool attribute {}", self.0)));
        }
        Ok(self.0 < Self::RELEASE_THRESHOLD.0)
    }

    /// # Safety
    /// `pool` is alive.
    pub(super) unsafe fn read(self, pool: CUmemoryPool) -> Result<u64> {
        let (mut switch, mut bytes) = (0i32, 0u64);
        let value = if self.is_switch()? { (&raw mut switch).cast() } else { (&raw mut bytes).cast() };
        // SAFETY: the caller's promise, and the value has the attribute's width.
        unsafe { driver::cuMemPoolGetAttribute(pool, self.0, value) }?;
        Ok(bytes | switch as u64)
    }

    /// # Safety
    /// `pool` is alive.
    pub(super) unsafe fn write(self, pool: CUmemoryPool, mut value: u64) -> Result<()> {
        let mut switch = i32::from(value != 0);
        let value = match self.is_switch()? {
            true if value > 1 => {
                return Err(Error::invalid(format!("pool attribute {} takes 0 or 1", self.0)));
            }
            true => (&raw mut switch).cast(),
            false => (&raw mut value).cast(),
        };
        // SAFETY: the caller's promise, and the value has the attribute's width.
        unsafe { driver::cuMemPoolSetAttribute(pool, self.0, value) }
    }

    /// What a heap that the pool answers for adds to its value.
    pub(super) fn share_of(self, heap: &Heap) -> u64 {
        match self {
            Self::RESERVED_MEM_CURRENT => heap.reserved.now(),
            Self::RESERVED_MEM_HIGH => heap.reserved.peak(),
            Self::USED_MEM_CURRENT => heap.lent.now(),
            Self::USED_MEM_HIGH => heap.lent.peak(),
            _ => 0,
        }
    }

    /// Every writable attribute, with its value in a pool that we have just created.
    pub(super) const WHEN_NEW: [(Self, u64); 6] = [
        (Self::REUSE_FOLLOW_EVENT_DEPENDENCIES, 1),
        (Self::REUSE_ALLOW_OPPORTUNISTIC, 1),
        // Otherwise a pool that is short of memory makes one stream wait for another.
        (Self::REUSE_ALLOW_INTERNAL_DEPENDENCIES, 0),
        (Self::RELEASE_THRESHOLD, u64::MAX),
        (Self::RESERVED_MEM_HIGH, 0),
        (Self::USED_MEM_HIGH, 0),
    ];
}
