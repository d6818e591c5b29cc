//! Buffers that grow.

use cuhandle::{
    Access, CaptureMode, DevicePtrHandle, MappingHandle, PhysicalMemoryHandle, ReservationHandle,
};

use crate::common::*;
use crate::support::*;

/// Grows a buffer that is full of 1, and checks that the two share that memory and that the rest is usable.
#[track_caller]
fn grow_and_check(old: &DevicePtrHandle, size: usize) -> DevicePtrHandle {
    let (stream, new) = (old.deallocation_stream().unwrap().unwrap(), old.grow(size).unwrap());
    assert_eq!((new.size(), new.deallocation_stream().unwrap().as_ref()), (size, Some(&stream)));
    assert_full_of(&stream, new.address(), old.size(), 1);
    new.fill(0, size, 2, &stream).unwrap();
    assert_full_of(&stream, old.address(), old.size(), 2);
    new.fill(0, size, 1, &stream).unwrap();
    assert_full_of(&stream, new.address(), size, 1);
    new
}

#[test]
fn within_its_last_granule_it_takes_no_memory() {
    isolated(|| {
        let old = filled(&new_stream(&primary()), 100, 0, 1);
        let new = grow_and_check(&old, granule());
        assert_eq!((new.address(), new.mappings().unwrap()), (old.address(), old.mappings().unwrap()));
    });
}

#[test]
fn within_its_capacity_it_keeps_its_address() {
    isolated(|| {
        let mut buffer = filled(&new_stream(&primary()), 100, 4 * granule(), 1);
        let address = buffer.address();
        for granules in [2, 4] {
            buffer = grow_and_check(&buffer, granules * granule());
            flush();
            assert_eq!(buffer.address(), address);
        }
    });
}

#[test]
fn it_moves_when_a_sibling_has_its_room() {
    isolated(|| {
        let stream = new_stream(&primary());
        let old = filled(&stream, granule(), 4 * granule(), 1);
        let (first, second) = (grow_and_check(&old, 2 * granule()), grow_and_check(&old, 2 * granule()));
        assert_ne!(first.address(), second.address());
        second.fill(granule(), granule(), 3, &stream).unwrap();
        assert_full_of(&stream, first.address(), first.size(), 1);

        let address = old.address();
        drop((old, first));
        flush();
        assert!(!is_mapped(address));
        assert_full_of(&stream, second.address(), granule(), 1);
    });
}

#[test]
fn it_takes_the_next_addresses_if_the_driver_grants_them_and_else_moves() {
    Process::new().run_each([true, false], |are_free| {
        let (stream, span) = (new_stream(&primary()), 32 * granule());
        let room = ReservationHandle::create(8 * span, 0, 0).unwrap().address();
        flush();
        let addresses = ReservationHandle::create(span, 0, room).unwrap();
        let end = addresses.address() + span as u64;
        let _neighbour = (!are_free).then(|| ReservationHandle::create(span, 0, end).unwrap());
        let mapping = MappingHandle::create(&addresses, span - granule(), &physical(1)).unwrap();
        let old = DevicePtrHandle::from_mappings(&[mapping], &stream).unwrap();
        old.fill(0, old.size(), 1, &stream).unwrap();
        assert_eq!(grow_and_check(&old, 2 * granule()).address() == old.address(), are_free);
    });
}

#[test]
fn it_leaves_the_rest_of_a_callers_reservation_alone() {
    isolated(|| {
        let (stream, addresses) =
            (new_stream(&primary()), ReservationHandle::create(4 * granule(), 0, 0).unwrap());
        let mapping = MappingHandle::create(&addresses, 0, &physical(1)).unwrap();
        let _grown =
            DevicePtrHandle::from_mappings(&[mapping], &stream).unwrap().grow(2 * granule()).unwrap();
        assert!(!is_mapped(addresses.address() + granule() as u64));
    });
}

#[test]
fn it_seldom_moves_in_many_small_steps() {
    isolated(|| {
        let stream = new_stream(&primary());
        let (mut buffer, mut moves) = (filled(&stream, 0, 0, 0), 0);
        assert_eq!((buffer.address(), buffer.mappings().unwrap().len()), (0, 0));
        for step in 0..32 {
            let grown = buffer.grow((step + 1) * granule()).unwrap();
            grown.fill(step * granule(), 1, step as u8, &stream).unwrap();
            moves += usize::from(grown.address() != buffer.address());
            buffer = grown;
        }
        (0..32).for_each(|step| {
            assert_full_of(&stream, buffer.address() + (step * granule()) as u64, 1, step as u8)
        });
        assert!(moves <= 6, "it moved {moves} times");
    });
}

#[test]
fn work_queued_on_the_old_buffer_lands_in_the_new_one() {
    isolated(|| {
        let stream = new_stream(&primary());
        let old = filled(&stream, granule(), 2 * granule(), 1);
        let new = old.grow(3 * granule()).unwrap();
        assert_ne!(new.address(), old.address());
        let gate = Gate::close(&stream);
        cu!(cuMemsetD8Async(old.address(), 8, granule(), stream.raw().unwrap()));
        drop(old);
        gate.open();
        assert_full_of(&stream, new.address(), granule(), 8);
    });
}

#[test]
fn it_grows_during_a_capture_and_the_graph_keeps_it() {
    isolated(|| {
        let (stream, result) = (new_stream(&primary()), filled(&new_stream(&primary()), 16, 0, 0));
        result.deallocation_stream().unwrap().unwrap().synchronize().unwrap();
        stream.begin_capture(CaptureMode::Global).unwrap();
        let grown = filled(&stream, 16, 0, 6).grow(2 * granule()).unwrap();
        result.copy_from(0, &grown, 0, 16, &stream).unwrap();
        let address = grown.address();
        drop(grown);
        let exec = stream.end_capture().unwrap().instantiate(Default::default()).unwrap();
        flush();
        exec.launch(&stream).unwrap();
        assert_full_of(&stream, result.address(), 16, 6);
        drop((exec, result, stream));
        eventually("the graph lets go", || cuhandle::live_count(None) == 0);
        assert!(!is_mapped(address));
    });
}

#[test]
fn every_transfer_crosses_mappings() {
    isolated(|| {
        let (stream, size) = (new_stream(&primary()), 8 * granule());
        let grown = |options, steps: &[usize]| {
            let empty = DevicePtrHandle::alloc_virtual(&stream, 0, 0, &options).unwrap();
            steps.iter().fold(empty, |buffer, granules| buffer.grow(granules * granule()).unwrap())
        };
        let (device, host) = (grown(Default::default(), &[1, 2, 4, 8]), grown(on_host(), &[3, 5, 8]));
        let pattern: Vec<u8> = (0..size).map(|index| (index % 251) as u8).collect();
        let parts = [physical(4), PhysicalMemoryHandle::create(0, size / 2, &on_host()).unwrap()];
        let mixed = DevicePtrHandle::from_physical_memory(&parts, &stream).unwrap();
        for (from, to) in [(&device, &host), (&host, &mixed), (&mixed, &device)] {
            let mut bytes = vec![0; size];
            from.write(0, &pattern, &stream).unwrap();
            to.fill(0, size, 255, &stream).unwrap();
            to.view(5, size - 5).unwrap().copy_from(0, from, 16, size - 16, &stream).unwrap();
            to.read(0, &mut bytes, &stream).unwrap();
            assert!(bytes == [&[255; 5], &pattern[16..], &[255; 11]].concat());
        }
    });
}

#[test]
fn a_peers_access_carries_over() {
    simulated(|| {
        let old = filled(&new_stream(&primary()), granule(), 2 * granule(), 1);
        old.mappings().unwrap()[0].set_access(1, Access::Read).unwrap();
        for granules in [2, 3] {
            let new = old.grow(granules * granule()).unwrap();
            for address in [new.address(), new.address() + granule() as u64] {
                let flags: [u64; 2] =
                    [0, 1].map(|device| cu_get!(cuMemGetAccess(_, &[1u32, device], address)));
                assert_eq!(flags, [3, 1]);
            }
        }
    });
}

#[test]
fn a_grow_that_fails_at_any_call_changes_nothing() {
    // In its own reservation, in a new one, and by moving.
    Process::new().simulator_only().run_each([(4, 2), (1, 2), (2, 3)], |(capacity, granules)| {
        let stream = new_stream(&primary());
        let old = filled(&stream, granule(), capacity * granule(), 1);
        let census = || {
            flush();
            let resources = ["physical_memory", "reservation", "mapping"].map(sim::live);
            (resources, cuhandle::live_count(None), cuhandle::memory_usage(0).unwrap())
        };
        let (before, size) = (census(), granules * granule());
        for skip in 0.. {
            sim::fail(None, skip, 1, 999);
            let outcome = old.grow(size);
            if sim::clear_faults() == 0 {
                assert!(outcome.is_ok() && skip > 5);
                break;
            }
            // A call may also fail in the release of addresses that were not the ones asked for, which is reported.
            let (reported, failed) = (!log::take().is_empty(), outcome.is_err());
            drop(outcome);
            exchange_capture_mode(CAPTURE_GLOBAL);
            assert_full_of(&stream, old.address(), old.size(), 1);
            if failed {
                assert_eq!(census(), before, "after call {skip} failed");
            } else {
                assert!(reported, "the failure of call {skip} was lost");
                flush();
            }
        }
    });
}

#[test]
fn what_cannot_grow_is_refused() {
    isolated(|| {
        let stream = new_stream(&primary());
        let buffer = filled(&stream, 100, 0, 1);
        assert_invalid(buffer.grow(99), "cannot grow to 99");
        assert_invalid(buffer.grow(usize::MAX), "overflow");
        assert_invalid(buffer.view(0, 10).unwrap().grow(200), "view");
        assert_invalid(DevicePtrHandle::alloc(&stream, 10).unwrap().grow(200), "not of virtual memory");
        assert_invalid(
            DevicePtrHandle::alloc_virtual(&stream, 1, usize::MAX, &Default::default()),
            "overflow",
        );
        let too_much = 2 * cuhandle::device_total_memory(0).unwrap();
        assert_refused(buffer.grow(too_much), cuhandle::Status::from_code(2), "more than device 0 has");
        assert_full_of(&stream, buffer.address(), 100, 1);
    });
}
