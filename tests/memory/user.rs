//! The ways in which a program can name a stream and allocate on it.

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Created,
    /// With no keep-alive, and anew for each allocation.
    Borrowed,
    Legacy,
    PerThread,
    ByAddress,
    LegacyByAddress,
    PerThreadByAddress,
}

pub const WAYS: [Way; 7] = [
    Way::Created,
    Way::Borrowed,
    Way::Legacy,
    Way::PerThread,
    Way::ByAddress,
    Way::LegacyByAddress,
    Way::PerThreadByAddress,
];

/// A stream of the current context, and a way to allocate on it.
pub struct User {
    way: Way,
    pub raw: CUstream,
    handle: Option<StreamHandle>,
}

/// Memory that is freed on drop, in the way that it was allocated.
pub struct Allocation<'a> {
    pub address: u64,
    buffer: Option<DevicePtrHandle>,
    user: &'a User,
}

impl User {
    pub fn new(way: Way) -> User {
        let handle = match way {
            Way::Created => Some(new_stream(&primary())),
            Way::Legacy => Some(StreamHandle::legacy(Some(&primary())).unwrap()),
            Way::PerThread => Some(StreamHandle::per_thread(Some(&primary())).unwrap()),
            _ => None,
        };
        let raw = match way {
            Way::Borrowed | Way::ByAddress => cu_get!(cuStreamCreate(_, 1)),
            Way::LegacyByAddress => null_mut(),
            Way::PerThreadByAddress => 2 as CUstream,
            _ => raw(handle.as_ref().unwrap()),
        };
        User { way, raw, handle }
    }

    /// It tells the simulator's checker of the new owner.
    #[track_caller]
    pub fn alloc(&self, size: usize) -> Allocation<'_> {
        // SAFETY: the stream outlives the allocation.
        let borrow = || unsafe { StreamHandle::borrow(self.raw, None) }.unwrap();
        let stream = if self.way == Way::Borrowed { Some(borrow()) } else { self.handle.clone() };
        let buffer = stream.map(|stream| alloc(&stream, size));
        let by_address = || c_get!(cuh_address_alloc(0, self.raw, size, 0, _));
        let address = buffer.as_ref().map_or_else(by_address, DevicePtrHandle::address);
        check_reuse(address, size, self.raw);
        Allocation { address, buffer, user: self }
    }

    /// Allocates, queues a write and frees. Returns the address.
    #[track_caller]
    pub fn cycle(&self, size: usize, value: u8) -> u64 {
        let allocation = self.alloc(size);
        touch(allocation.address, value, self.raw);
        allocation.address
    }
}

impl Drop for User {
    fn drop(&mut self) {
        if matches!(self.way, Way::Borrowed | Way::ByAddress) {
            cu!(cuStreamDestroy_v2(self.raw));
        }
    }
}

impl Drop for Allocation<'_> {
    fn drop(&mut self) {
        if self.buffer.is_none() {
            c!(cuh_address_free(self.address, self.user.raw));
        }
    }
}
