//! A shared library that depends on cuhandle, and must not inherit its SONAME.

use cuhandle::{ContextHandle, DevicePtrHandle, Result, StreamFlags, StreamHandle};

pub fn fill_and_read(value: u8) -> Result<[u8; 4]> {
    let stream = StreamHandle::create(&ContextHandle::primary(0)?, StreamFlags::NON_BLOCKING, 0)?;
    let buffer = DevicePtrHandle::alloc(&stream, 4)?;
    buffer.fill(0, 4, value, &stream)?;
    let mut bytes = [0; 4];
    buffer.read(0, &mut bytes, &stream)?;
    Ok(bytes)
}
