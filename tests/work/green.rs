//! A green context may be current on only one thread, so we make it current only where a caller asks.

use cuhandle::*;

use crate::common::{flush, *};

#[test]
fn other_threads_can_use_a_green_context_while_one_has_it_current() {
    Process::new().env("CUHSIM_STRICT", "1").run(|| {
        let (green, add_one) = (ContextHandle::create_green(0, 8, 0).unwrap(), kernels::kernel(c"add_one"));
        let use_it = || {
            let (stream, other) =
                (StreamHandle::create(&green, StreamFlags::NON_BLOCKING, 0)?, new_stream(&green));
            let its_own: raw::CUgreenCtx = cu_get!(cuStreamGetGreenCtx(stream.raw()?, _));
            assert_eq!(Some(its_own), green.raw_green()?);
            let (buffer, plain) =
                (DevicePtrHandle::alloc(&stream, 4)?, DevicePtrHandle::alloc_sync(&green, Some(&other), 4)?);
            let times = [
                EventHandle::create(&green, EventFlags::empty())?,
                EventHandle::create(&green, EventFlags::empty())?,
            ];
            times[0].record(&stream)?;
            buffer.write_async(0, &[1, 0, 0, 0], &stream)?;
            let capture = stream.capture(CaptureMode::ThreadLocal, None)?;
            kernels::add_one(&add_one, &buffer, &stream)?;
            capture.end()?.instantiate(0)?.launch(&stream)?;
            times[1].record(&stream)?;
            other.wait_event(&times[1])?;
            plain.copy_from(0, &buffer, 0, 4, &other)?;
            let mut bytes = [0; 4];
            plain.read(0, &mut bytes, &other)?;
            times[1].elapsed_since(&times[0])?;
            drop(ArrayHandle::create(&green, &ArrayShape::new([8, 0, 0], ArrayFormat::U8))?);
            Ok(bytes)
        };
        let bytes = green.invoke(|| on_another_thread(|| use_it().inspect(|_| flush())));
        assert_eq!(bytes.unwrap(), [2, 0, 0, 0]);
    });
}
