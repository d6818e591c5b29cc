//! Short runs of work on buffers that no other thread sees, so that memory is reused while that work is pending.

use std::ffi::c_void;

use cuhandle::*;
use fastrand::Rng;

use crate::common::{c, cu, cu_get, error_message, try_c, with_current};
use crate::program::{World, part_of, release, size};
use crate::stream::Stream;

impl World {
    /// A buffer of `home` is used on `other`, and `home` waits for that too early, in time, too late or never.
    pub fn use_elsewhere(&self, home: &Stream, other: &Stream, rng: &mut Rng) -> Result<()> {
        let (buffer, join_at) = (self.allocate(home, rng)?, rng.u8(..5));
        let join = |point| if point == join_at { home.wait_stream(other) } else { Ok(()) };
        other.wait_stream(home)?;
        if rng.bool() {
            self.hold_back(other);
        }
        join(0)?;
        let (offset, length) = part_of(buffer.size(), rng);
        buffer.fill(offset, length, 4, other)?;
        join(1)?;
        let size = buffer.size();
        release(Some(buffer), rng);
        join(2)?;
        self.checked(DevicePtrHandle::alloc(home, size)?, home).map(drop)
    }

    /// As an adapter does: the memory is freed on its own stream, maybe after a use on `other`, or on `other`.
    pub fn use_by_address(&self, home: &Stream, other: &Stream, rng: &mut Rng) -> Result<()> {
        let (size, alignment, mut out) =
            (size(rng), [0, 4096][rng.usize(..2)], std::mem::MaybeUninit::new(0));
        let status = try_c!(cuh_address_alloc(0, home.raw(), size, alignment, Some(&mut out)));
        if status == Status::OUT_OF_MEMORY.code() {
            return Ok(());
        }
        assert!(status == 0, "{}", error_message(status));
        // SAFETY: it was initialized.
        let address = unsafe { out.assume_init() };
        self.check_new_owner(address, size, home.raw());
        self.raw_fill(address, size, home, rng);
        let choice = rng.u8(..3);
        if choice > 0 {
            other.wait_stream(home)?;
            self.raw_fill(address, size, other, rng);
        }
        if choice == 1 {
            try_c!(cuh_torch_record_stream(address as *mut c_void, other.raw()));
        }
        c!(cuh_address_free(address, if choice == 2 { other.raw() } else { home.raw() }));
        Ok(())
    }

    /// Buffers that only their own stream uses, some of them as large as a few pages. A trim or another stream may
    /// then ask for the memory.
    pub fn churn(&self, stream: &Stream, rng: &mut Rng) -> Result<()> {
        let size = if rng.u8(..4) == 0 { 6 << 20 } else { size(rng) };
        for _ in 0..rng.u8(1..4) {
            let buffer = self.checked(DevicePtrHandle::alloc(stream, size)?, stream)?;
            if rng.u8(..3) == 0 {
                self.hold_back(stream);
            }
            let (offset, length) = part_of(size, rng);
            buffer.fill(offset, length, 5, stream)?;
            release(Some(buffer), rng);
        }
        if self.trims && rng.u8(..4) == 0 {
            cache::trim(0)?;
        }
        Ok(())
    }

    /// A stream of other code's, which is destroyed with work pending. The next one has its address.
    pub fn with_passing_stream(&self, other: &Stream, rng: &mut Rng) -> Result<()> {
        let raw = with_current(&self.context, || cu_get!(cuStreamCreate(_, 1)));
        // SAFETY: it is destroyed after all its buffers.
        let stream = Stream::new(unsafe { StreamHandle::borrow(raw, None) }?);
        let outcome = (0..rng.u8(1..4)).try_for_each(|_| match rng.u8(..4) {
            0 => self.use_elsewhere(&stream, other, rng),
            1 => self.use_by_address(&stream, other, rng),
            _ => self.churn(&stream, rng),
        });
        drop(stream);
        cu!(cuStreamDestroy_v2(raw));
        outcome
    }
}
