//! Memory stays mapped for work on a stream that its handle could be mistaken about.

use std::sync::mpsc::channel;
use std::time::Duration;

use cuhandle::{GraphHandle, StreamHandle};

use crate::common::*;
use crate::peer::*;
use crate::support::*;

/// Runs `release` while a raw write to `address` is held back on `stream`.
#[track_caller]
fn assert_unmapped_only_after(stream: &StreamHandle, address: u64, release: impl FnOnce()) {
    with_current(&primary(), || {
        let (gate, raw) = (Gate::close(stream), stream.raw().unwrap());
        cu!(cuMemsetD8Async(address, 7, SIZE, raw));
        release();
        _ = cuhandle::flush(Some(Duration::from_millis(50)));
        assert!(is_mapped(address), "it was unmapped under queued work");
        gate.open();
        cu!(cuStreamSynchronize(raw));
    });
    flush();
    assert!(!is_mapped(address));
}

#[test]
fn a_buffer_grown_on_another_thread_follows_the_first_threads_stream() {
    isolated(|| {
        let stream = StreamHandle::per_thread(Some(&primary())).unwrap();
        let old = filled(&stream, SIZE, 2 * granule(), 1);
        stream.synchronize().unwrap();
        // One thread grows and releases, so that it is its own idle stream that it could mistake for ours.
        let ((tell_address, address), (tell_to_release, told)) = (channel(), channel());
        let grower = std::thread::spawn(move || {
            let grown = { old }.grow(2 * granule()).unwrap();
            tell_address.send(grown.address() + granule() as u64).unwrap();
            told.recv().unwrap()
        });
        assert_unmapped_only_after(&stream, address.recv().unwrap(), || {
            tell_to_release.send(()).unwrap();
            grower.join().unwrap();
        });
    });
}

#[test]
fn a_second_import_follows_its_own_stream_while_the_first_is_still_held() {
    Process::new().run_each(["ours", "borrowed, then destroyed"], |first_stream| {
        let (peer, context) = (Peer::start(), primary());
        let (pool, export) = (peer.export(Exporter::pool).pool(), peer.export(Exporter::buffer));
        // Made first, so that it cannot get the raw value of a destroyed stream.
        let stream = new_stream(&context);
        let holder = GraphHandle::create(&context).unwrap();
        let import_and_hold = |stream: &StreamHandle| {
            let first = export.buffer(&pool, stream);
            holder.attach(&[first.as_ref()]).unwrap();
        };
        if first_stream == "ours" {
            import_and_hold(&new_stream(&context));
        } else {
            let raw = with_current(&context, || cu_get!(cuStreamCreate(_, 1)));
            // SAFETY: it is destroyed only after the release of every handle that was made with it.
            import_and_hold(&unsafe { StreamHandle::borrow(raw, None) }.unwrap());
            cu!(cuStreamDestroy_v2(raw));
        }

        let second = export.buffer(&pool, &stream);
        drop(holder);
        flush();
        assert_unmapped_only_after(&stream, second.address(), || drop(second));
    });
}
