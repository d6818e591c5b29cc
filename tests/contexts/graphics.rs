//! Graphics resources. Only the simulator can register one without a graphics API.

use cuhandle::raw::CUgraphicsResource;
use cuhandle::*;

use crate::common::{flush, *};
use crate::support::*;

fn register() -> CUgraphicsResource {
    with_current(&primary(), || cu_get!(cuhsim_graphics_register(64, _)))
}

fn adopted() -> GraphicsResourceHandle {
    // SAFETY: it was just registered.
    unsafe { GraphicsResourceHandle::adopt(&primary(), register()) }.unwrap()
}

fn is_mapped(raw: CUgraphicsResource) -> bool {
    with_current(&primary(), || {
        try_cu!(cuGraphicsResourceGetMappedPointer_v2(&mut 0u64, &mut 0usize, raw)) == 0
    })
}

#[test]
fn it_is_unmapped_after_every_use_and_unregistered_after_that() {
    simulated(|| {
        let (resource, home, second) = (adopted(), new_stream(&primary()), new_stream(&primary()));
        let (raw, buffer) = (resource.raw().unwrap(), resource.map(&home).unwrap());
        assert_eq!((buffer.size(), buffer.deallocation_stream().unwrap()), (64, Some(home.clone())));
        second.wait_stream(&home).unwrap();
        let gate = Gate::close(&second);
        buffer.fill(0, 64, 1, &second).unwrap();
        drop((resource, buffer, home));
        assert_refused(
            cuhandle::flush(Some(std::time::Duration::from_millis(50))),
            Status::TIMEOUT,
            "pending",
        );
        assert!(is_mapped(raw));

        let first = sim::call_count(None);
        gate.open();
        flush();
        let calls = sim::calls_since(first).into_iter().filter(|call| call.name.starts_with("cuGraphics"));
        let calls: Vec<_> = calls.map(|call| (call.name, call.result)).collect();
        assert_eq!(calls, [("cuGraphicsUnmapResources", 0), ("cuGraphicsUnregisterResource", 0)]);
    });
}

#[test]
fn a_buffer_that_was_unmapped_cannot_touch_the_next_mapping() {
    simulated(|| {
        let (resource, stream) = (adopted(), new_stream(&primary()));
        let old = resource.map(&stream).unwrap();
        old.fill(0, 64, 7, &stream).unwrap();
        assert_refused(resource.map(&stream), Status::from_code(208), "is mapped");
        // SAFETY: the buffer's only use is on this stream.
        let unmap = || unsafe { resource.unmap(&stream) };
        unmap().unwrap();
        assert!(!is_mapped(resource.raw().unwrap()));
        assert_refused(unmap(), Status::from_code(211), "unmapped");

        let new = resource.map(&stream).unwrap();
        assert_refused(old.view(0, 8).unwrap().fill(0, 8, 0, &stream), Status::from_code(211), "unmapped");
        drop(old);
        flush();
        assert_eq!(read_raw(&stream, new.address(), 64), [7; 64]);
    });
}

#[test]
fn a_map_that_is_refused_or_fails_leaves_it_unmapped() {
    simulated(|| {
        let (raw, stream) = (register(), new_stream(&primary()));
        // SAFETY: it is unregistered only at the end.
        let resource = unsafe { GraphicsResourceHandle::borrow(&primary(), raw, None) }.unwrap();
        assert_refused(resource.map(&new_stream(&second_context())), Status::WRONG_CONTEXT, "the stream");
        during_raw_capture(stream.raw().unwrap(), CAPTURE_GLOBAL, || {
            assert_refused(resource.map(&stream), Status::CAPTURING, "capturing");
        });
        for call in ["cuGraphicsMapResources", "cuGraphicsResourceGetMappedPointer"] {
            sim::fail_next(call, 999);
            assert_refused(resource.map(&stream), Status::from_code(999), call);
            assert!(!is_mapped(raw));
        }
        drop((resource.map(&stream).unwrap(), resource));
        flush();
        assert!(!is_mapped(raw));
        with_current(&primary(), || cu!(cuGraphicsUnregisterResource(raw)));
    });
}
