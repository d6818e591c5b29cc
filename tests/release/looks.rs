//! Calls that look through every handle, and so meet those that other threads are releasing.

use cuhandle::{ContextHandle, DevicePtrHandle, ReportFormat, Status};

use crate::common::*;
use crate::support::*;

const SIZE: usize = 256;
const ROUNDS: usize = 1_000;
const BUFFERS: usize = 8;

/// A release that `look` made late would miss the capture, and the graph's memory would get a new owner.
fn assert_graphs_get_released_buffers_during(look: impl Fn() + Sync) {
    let (context, stream) = (primary(), new_stream(&primary()));
    let (raw, alloc) = (stream.raw().unwrap(), || DevicePtrHandle::alloc(&stream, SIZE).unwrap());
    let round = || {
        // A look at a view meets its parent too.
        let buffers: [_; BUFFERS] =
            std::array::from_fn(
                |index| if index % 2 == 0 { alloc() } else { alloc().view(0, SIZE).unwrap() },
            );
        let in_graph = buffers.each_ref().map(DevicePtrHandle::address);
        let capture = RawCapture::begin(raw, CAPTURE_RELAXED);
        for buffer in buffers {
            cu!(cuMemsetD8Async(buffer.address(), 1u8, SIZE, raw));
        }
        let graph = capture.end();
        flush();
        for next in [(); BUFFERS].map(|()| alloc()) {
            assert!(!in_graph.contains(&next.address()), "a live graph's memory has a new owner");
        }
        cu!(cuGraphDestroy(graph));
    };
    with_current(&context, || race(ROUNDS, look, round));
}

#[test]
fn a_report_makes_no_release_late() {
    isolated(|| {
        assert_graphs_get_released_buffers_during(|| _ = cuhandle::report(ReportFormat::Text).unwrap())
    });
}

#[test]
fn the_message_of_a_failed_allocation_makes_no_release_late() {
    isolated(|| {
        let stream = new_stream(&primary());
        assert_graphs_get_released_buffers_during(|| {
            assert_eq!(
                DevicePtrHandle::alloc(&stream, usize::MAX).unwrap_err().status(),
                Status::OUT_OF_MEMORY
            );
        });
    });
}

#[test]
fn a_search_for_an_address_makes_no_release_late() {
    isolated(|| {
        assert_graphs_get_released_buffers_during(|| {
            assert!(DevicePtrHandle::containing(1).unwrap().is_none())
        });
    });
}

#[test]
fn a_search_for_the_holders_of_another_device_makes_no_release_late() {
    Process::new().simulator_only().env("CUHSIM_DEVICES", "2").run(|| {
        // The search ends at the first holder, so that comes after the slots that the buffers will have.
        let earlier = [(); 8 * BUFFERS].map(|()| new_stream(&primary()));
        let _holder = new_stream(&ContextHandle::primary(1).unwrap());
        drop(earlier);
        assert_graphs_get_released_buffers_during(|| {
            // SAFETY: no other thread uses that device.
            let refusal = unsafe { cuhandle::release_primary_context(1) }.unwrap_err();
            assert_eq!(refusal.status(), Status::INVALID_ARGUMENT);
        });
    });
}
