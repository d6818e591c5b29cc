//! The limits on the free memory that streams keep to themselves.

use crate::support::*;

/// Leaves the stream `count` MiB of free memory, as far as it may keep that.
fn stock(stream: &StreamHandle, count: usize) {
    drop(Vec::from_iter((0..count).map(|_| alloc(stream, MIB))));
}

fn kept() -> usize {
    cache::statistics(0).unwrap().bytes as usize
}

#[test]
fn each_stream_keeps_to_its_limit_and_the_rest_serves_others() {
    with_either_heap(|| {
        let ([stream, other], meter) = (streams(), Meter::start());
        c!(cuh_cache_set_limits(3 * MIB, usize::MAX));
        assert_eq!(c_get!(cuh_cache_get_limits(_, None)), 3 * MIB);
        stock(&stream, 2);
        assert_eq!(kept(), 2 * MIB);
        stock(&stream, 200);
        assert!(kept() <= 3 * MIB);
        settle();
        let _all = Vec::from_iter((0..200).map(|_| alloc(&other, MIB)));
        meter.assert_about(200 * MIB, "");
    });
}

#[test]
fn the_streams_of_a_device_keep_to_its_limit_together() {
    with_either_heap(|| {
        cache::set_limits(usize::MAX, 10 * MIB).unwrap();
        // Twice, because a stream that dies must give its share back.
        for _ in 0..2 {
            let streams = streams::<4>();
            drop(streams.each_ref().map(|stream| alloc(stream, 4 * MIB)));
            assert!((8 * MIB..=10 * MIB).contains(&kept()), "{} bytes", kept());
            drop(streams);
            give_all_back();
        }
    });
}

#[test]
fn lowering_a_limit_takes_effect_at_once_even_during_a_capture() {
    with_either_heap(|| {
        let [stream] = streams();
        for (for_a_stream, for_a_device) in [(MIB, usize::MAX), (usize::MAX, MIB), (0, 0)] {
            cache::set_limits(usize::MAX, usize::MAX).unwrap();
            let earlier = alloc(&stream, 3 * MIB);
            stock(&stream, 3);
            during_raw_capture(raw(&stream), CAPTURE_GLOBAL, || {
                cache::set_limits(for_a_stream, for_a_device).unwrap()
            });
            assert!(kept() <= for_a_stream.min(for_a_device));
            drop(earlier);
            assert!(kept() <= for_a_stream.min(for_a_device));
        }
    });
}
