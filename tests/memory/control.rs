//! The memory limit, and the statistics.

use crate::support::*;

fn statistic(which: i32) -> usize {
    c_get!(cuh_memory_statistic(0, which, _)) as usize
}

#[test]
fn the_statistics_agree_with_the_driver() {
    with_heap(|| {
        let ([stream], meter) = (streams(), Meter::start());
        c!(cuh_memory_reset_peaks(0));
        let (_kept, direct) =
            (alloc(&stream, 100 * MIB + 1), DevicePtrHandle::alloc_sync(&primary(), None, 200 * MIB));
        drop(alloc(&stream, 400 * MIB));
        let [live, reserved, idle] =
            [CUH_STATISTIC_LIVE, CUH_STATISTIC_RESERVED, CUH_STATISTIC_IDLE].map(statistic);
        assert_eq!((live, reserved - idle), (300 * MIB + 1, 300 * MIB + 512));
        meter.assert_about(reserved, "reserved");
        assert!(statistic(CUH_STATISTIC_FREE).abs_diff(free_memory()) < SLACK);

        drop(direct);
        give_all_back();
        let peaks = || [CUH_STATISTIC_PEAK_LIVE, CUH_STATISTIC_PEAK_RESERVED].map(statistic);
        assert_eq!(peaks(), [700 * MIB + 512, reserved]);
        c!(cuh_memory_reset_peaks(0));
        assert_eq!(peaks(), [100 * MIB + 512, statistic(CUH_STATISTIC_RESERVED)]);
        meter.assert_about(statistic(CUH_STATISTIC_RESERVED), "after a trim");
    });
}

#[test]
fn a_peak_that_was_reset_rises_again_with_hits() {
    with_heap(|| {
        let [stream] = streams();
        drop(alloc(&stream, 8 * MIB));
        reset_memory_peaks(0).unwrap();
        assert_eq!(statistic(CUH_STATISTIC_PEAK_LIVE), 0);
        drop([alloc(&stream, MIB), alloc(&stream, 2 * MIB)]);
        assert_eq!(statistic(CUH_STATISTIC_PEAK_LIVE), 3 * MIB);
    });
}

#[test]
fn racing_threads_never_take_more_than_the_limit() {
    const LIMIT: usize = 256 * MIB;
    with_either_heap(|| {
        c!(cuh_memory_set_limit(0, LIMIT as u64));
        reset_memory_peaks(0).unwrap();
        let (pool, meter) = (new_pool(), Meter::start());
        let fill_up = |thread| {
            let [stream] = streams();
            let allocate = || match thread {
                0 => DevicePtrHandle::alloc_from_pool(&pool, &stream, 4 * MIB),
                1 => DevicePtrHandle::alloc_sync(&primary(), None, 4 * MIB),
                _ => DevicePtrHandle::alloc(&stream, 4 * MIB),
            };
            Vec::from_iter((0..100).map_while(|_| allocate().ok()))
        };
        let buffers = std::thread::scope(|scope| {
            [0, 1, 2, 3]
                .map(|thread| scope.spawn(move || fill_up(thread)))
                .map(|thread| thread.join().unwrap())
        });
        let live = buffers.iter().flatten().count() * 4 * MIB;
        // The ends of segments may be too short for a buffer.
        assert!((LIMIT / 4 * 3..=LIMIT).contains(&live), "{} MiB", live / MIB);
        assert!(statistic(CUH_STATISTIC_PEAK_RESERVED) <= statistic(CUH_STATISTIC_LIMIT));
        meter.assert_about(LIMIT, "");
    });
}

#[test]
fn lowering_the_limit_gives_idle_memory_back_and_leaves_live_memory() {
    with_heap(|| {
        let ([stream], meter) = (streams(), Meter::start());
        let kept = alloc(&stream, 256 * MIB);
        touch(kept.address(), 7, raw(&stream));
        drop(alloc(&stream, 1024 * MIB));
        settle();
        for (limit, taken) in [(512 * MIB, 512 * MIB), (0, 256 * MIB)] {
            // A GPU takes a moment to pass the fence that the first call records.
            set_memory_limit(0, limit as u64).unwrap();
            settle();
            set_memory_limit(0, limit as u64).unwrap();
            meter.assert_about(taken, limit);
        }
        assert_out_of_memory(DevicePtrHandle::alloc(&stream, 64 * MIB));
        assert_eq!(first_byte(kept.address()), 7);
    });
}

#[test]
fn a_limit_is_of_one_device_and_of_its_own_memory() {
    on_simulator(|| {
        set_memory_limit(0, 0).unwrap();
        let _others = [
            DevicePtrHandle::alloc(&new_stream(&second_context()), MIB),
            DevicePtrHandle::alloc_pinned(&primary(), None, MIB),
            DevicePtrHandle::alloc_managed(&primary(), None, MIB),
        ]
        .map(Result::unwrap);
        let [own, other] = [0, 1].map(|device| memory_statistics(device).unwrap());
        assert_eq!((own.limit, own.reserved, other.limit, other.live), (0, 0, u64::MAX, MIB as u64));
    });
}

#[test]
fn unknown_devices_and_statistics_are_refused() {
    with_heap(|| {
        let out = &mut std::mem::MaybeUninit::uninit();
        for device in [-1, device_count().unwrap(), i32::MAX] {
            let statuses = [
                try_c!(cuh_memory_statistic(device, CUH_STATISTIC_LIVE, Some(out))),
                try_c!(cuh_memory_reset_peaks(device)),
                try_c!(cuh_memory_set_limit(device, 0)),
                try_c!(cuh_address_alloc(device, null_mut(), 1, 0, Some(out))),
            ];
            assert_eq!(statuses, [101; 4], "{device}");
        }
        assert_eq!(try_c!(cuh_memory_statistic(0, 0, Some(out))), CUH_ERROR_INVALID_ARGUMENT);
    });
}
