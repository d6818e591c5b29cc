//! Physical memory, reservations and mappings.

use cuhandle::{
    Access, DevicePtrHandle, MappingHandle, OwnerHandle, PhysicalMemoryHandle, ReservationHandle, Status,
};

use crate::common::*;
use crate::support::*;

fn reservation(granules: usize) -> ReservationHandle {
    ReservationHandle::create(granules * granule(), 0, 0).unwrap()
}

fn map(reservation: &ReservationHandle, granules_in: usize, memory: &PhysicalMemoryHandle) -> MappingHandle {
    MappingHandle::create(reservation, granules_in * granule(), memory).unwrap()
}

/// A granule of memory, a reservation for it and a mapping, made without the library.
fn raw_mapping() -> (u64, u64) {
    let (size, properties, access) = (granule(), [1u32, 0, 1, 0, 0, 0, 0, 0], [1u32, 0, 3]);
    let (memory, address) =
        (cu_get!(cuMemCreate(_, size, &properties, 0)), cu_get!(cuMemAddressReserve(_, size, 0, 0, 0)));
    cu!(cuMemMap(address, size, 0, memory, 0));
    cu!(cuMemSetAccess(address, size, &access, 1));
    (memory, address)
}

#[test]
fn one_allocation_shows_at_two_addresses_after_its_handles_are_gone() {
    isolated(|| {
        let (stream, addresses, memory, size) =
            (new_stream(&primary()), reservation(2), physical(1), granule());
        let mappings = [map(&addresses, 0, &memory), map(&addresses, 1, &memory)];
        let buffer = DevicePtrHandle::from_mappings(&mappings, &stream).unwrap();
        let address = addresses.address();
        assert_eq!((buffer.address(), buffer.size()), (address, 2 * size));
        drop((addresses, memory, mappings));
        flush();

        buffer.fill(0, size, 7, &stream).unwrap();
        assert_full_of(&stream, address, 2 * size, 7);
        drop(buffer);
        flush();
        assert!(!is_mapped(address) && !is_mapped(address + size as u64));
    });
}

#[test]
fn sizes_round_up_and_count_as_live_once() {
    isolated(|| {
        let memory = PhysicalMemoryHandle::create(0, granule() + 1, &Default::default()).unwrap();
        let addresses = ReservationHandle::create(3 * granule() + 1, 64 * granule(), 0).unwrap();
        assert_eq!((memory.size(), addresses.size()), (2 * granule(), 4 * granule()));
        assert_eq!(addresses.address() % (64 * granule() as u64), 0);
        let mappings = [map(&addresses, 0, &memory), map(&addresses, 2, &memory)];
        assert!(is_mapped(addresses.address() + addresses.size() as u64 - 1));
        assert_eq!(cuhandle::memory_usage(0).unwrap().live, memory.size() as u64);
        drop((memory, mappings));
        flush();
        assert_eq!(cuhandle::memory_usage(0).unwrap().live, 0);
    });
}

#[test]
fn unmapping_waits_for_every_stream_that_used_the_buffer() {
    Process::new().run_each(["home", "other", "holder"], |user| {
        let (home, other) = (new_stream(&primary()), new_stream(&primary()));
        let (addresses, memory) = (reservation(2), physical(1));
        let (mapping, window) = (map(&addresses, 0, &memory), map(&addresses, 1, &memory));
        let buffer = DevicePtrHandle::from_mappings(std::slice::from_ref(&mapping), &home).unwrap();
        let (address, stream) = (buffer.address(), if user == "home" { &home } else { &other });

        let gate = Gate::close(stream);
        cu!(cuMemsetD8Async(address, 9, granule(), stream.raw().unwrap()));
        match user {
            "other" => buffer.record_use(stream).unwrap(),
            "holder" => stream.hold(&mapping).unwrap(),
            _ => {}
        }
        drop((buffer, mapping));
        assert_refused(
            cuhandle::flush(Some(std::time::Duration::from_millis(50))),
            Status::TIMEOUT,
            "pending",
        );
        assert!(is_mapped(address));
        assert_invalid(MappingHandle::create(&addresses, 0, &memory), "overlap");

        gate.open();
        flush();
        assert!(!is_mapped(address));
        assert_full_of(stream, window.address(), granule(), 9);
        assert!(is_mapped(map(&addresses, 0, &memory).address()));
    });
}

#[test]
fn the_host_can_use_host_memory() {
    isolated(|| {
        let stream = new_stream(&primary());
        let buffer =
            DevicePtrHandle::alloc_virtual(&stream, 16, 0, &on_host()).unwrap().grow(granule() + 16).unwrap();
        buffer.fill(0, buffer.size(), 5, &stream).unwrap();
        stream.synchronize().unwrap();
        assert_eq!(buffer.location().unwrap(), cuhandle::Location::PINNED);
        // SAFETY: it is host memory, and the work on it is done.
        let bytes = unsafe { std::slice::from_raw_parts(buffer.address() as *const u8, buffer.size()) };
        assert!(bytes.iter().all(|byte| *byte == 5));
    });
}

#[test]
fn access_is_set_and_read() {
    isolated(|| {
        let mapping = map(&reservation(1), 0, &physical(1));
        let ask_driver = || -> u64 { cu_get!(cuMemGetAccess(_, &[1u32, 0], mapping.address())) };
        assert_eq!((ask_driver(), mapping.access(0).unwrap()), (3, Access::ReadWrite));
        mapping.set_access(0, Access::Read).unwrap();
        assert_eq!((ask_driver(), mapping.access(0).unwrap()), (1, Access::Read));
        assert_refused(mapping.set_access(99, Access::Read), INVALID_DEVICE, "no device 99");
    });
}

#[test]
fn borrowing_destroys_nothing_and_adopting_destroys_all() {
    isolated(|| {
        let (size, (raw, address)) = (granule(), raw_mapping());
        let (sender, lender_gone) = std::sync::mpsc::channel();
        let lender = OwnerHandle::new(None, move || sender.send(()).unwrap()).unwrap();
        // SAFETY: they are what `raw_mapping` made, and are adopted only once.
        unsafe {
            let memory = PhysicalMemoryHandle::borrow(0, raw, size, None).unwrap();
            let addresses = ReservationHandle::borrow(address, size, None).unwrap();
            let mapping = MappingHandle::borrow(&addresses, 0, &memory, Some(lender.as_ref())).unwrap();
            drop((lender, memory, addresses));
            flush();
            assert!(lender_gone.try_recv().is_err());
            drop(mapping);
            checks::assert_no_live_handle();
            assert!(lender_gone.try_recv().is_ok() && is_mapped(address));

            let memory = PhysicalMemoryHandle::adopt(0, raw, size).unwrap();
            let addresses = ReservationHandle::adopt(address, size).unwrap();
            MappingHandle::adopt(&addresses, 0, &memory).unwrap();
        }
        flush();
        assert!(!is_mapped(address));
    });
}

#[test]
fn a_known_raw_value_gives_the_known_handle() {
    isolated(|| {
        let (addresses, memory, size) = (reservation(1), physical(1), granule());
        let mapping = map(&addresses, 0, &memory);
        // SAFETY: the raw values are alive, and what is false about them is refused.
        unsafe {
            assert_eq!(PhysicalMemoryHandle::borrow(0, memory.raw(), size, None).unwrap(), memory);
            assert_eq!(ReservationHandle::borrow(addresses.address(), size, None).unwrap(), addresses);
            assert_eq!(MappingHandle::borrow(&addresses, 0, &memory, None).unwrap(), mapping);
            assert_invalid(PhysicalMemoryHandle::adopt(0, memory.raw(), 2 * size), "bytes, not");
            assert_invalid(ReservationHandle::adopt(addresses.address(), 2 * size), "bytes, not");
            assert_invalid(MappingHandle::adopt(&addresses, 0, &physical(1)), "other memory");
        }
    });
}

#[test]
fn bad_sizes_and_places_are_refused() {
    isolated(|| {
        let (stream, addresses, memory, size) =
            (new_stream(&primary()), reservation(5), physical(2), granule());
        for (size, words) in [(0, "size is 0"), (usize::MAX, "overflow")] {
            assert_invalid(PhysicalMemoryHandle::create(0, size, &Default::default()), words);
            assert_invalid(ReservationHandle::create(size, 0, 0), words);
        }
        assert_refused(PhysicalMemoryHandle::create(-1, 1, &Default::default()), INVALID_DEVICE, "no device");
        assert_invalid(ReservationHandle::create(1, 3 * size, 0), "power of two");
        assert_invalid(ReservationHandle::create(1, 0, 4096), "hint");

        let (first, second) = (map(&addresses, 0, &memory), map(&addresses, 3, &memory));
        let offsets = [
            (4096, "aligned"),
            (size, "overlap"),
            (2 * size, "overlap"),
            (4 * size, "exceed"),
            (usize::MAX, "exceed"),
        ];
        for (offset, words) in offsets {
            assert_invalid(MappingHandle::create(&addresses, offset, &memory), words);
        }
        for mappings in [[first.clone(), second.clone()], [second, first.clone()], [first.clone(), first]] {
            assert_invalid(DevicePtrHandle::from_mappings(&mappings, &stream), "does not begin where");
        }
        let mut out = std::mem::MaybeUninit::uninit();
        assert_eq!(
            try_c!(cuh_physical_memory_create(0, 1, 4, Some(&mut out))),
            Status::INVALID_ARGUMENT.code()
        );
    });
}
