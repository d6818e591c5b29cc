//! Memory that adapters know by its address.

use crate::support::*;

fn found(address: u64) -> Option<DevicePtrHandle> {
    let value = c_get!(cuh_address_find(address, _));
    let buffer = (!value.is_null()).then(|| from_c(value.cast()).unwrap().try_into().unwrap());
    buffer.inspect(|_| c!(cuh_release(value.cast())))
}

#[test]
fn an_address_leads_to_the_buffer_that_contains_it() {
    with_heap(|| {
        for way in [Way::Created, Way::ByAddress] {
            let user = User::new(way);
            let allocation = user.alloc(MIB + 1);
            let (start, end) = (allocation.address, allocation.address + MIB as u64 + 1);
            let extent = |address| found(address).map(|buffer| (buffer.address(), buffer.size()));
            assert_eq!([start, start + 1, end - 1].map(extent), [Some((start, MIB + 1)); 3]);
            assert_eq!([0, start - 1, end, u64::MAX].map(extent), [None; 4]);
            drop(allocation);
            assert_eq!(extent(start), None);
        }
    });
}

#[test]
fn a_handle_that_was_found_keeps_the_memory_after_its_free() {
    with_heap(|| {
        let user = User::new(Way::ByAddress);
        let buffer = found(user.alloc(MIB).address).unwrap();
        let (address, next) = (buffer.address(), user.alloc(MIB));
        assert!(!overlap(&buffer, next.address, MIB));
        drop(buffer);
        assert_eq!(user.alloc(MIB).address, address);
    });
}

#[test]
fn a_free_on_another_stream_follows_that_streams_work() {
    with_either_heap(|| {
        for way in [Way::Created, Way::ByAddress, Way::LegacyByAddress, Way::PerThreadByAddress] {
            let (home, other) = (User::new(Way::ByAddress), User::new(way));
            let address = c_get!(cuh_address_alloc(0, home.raw, MIB, 0, _));
            cu!(cuStreamSynchronize(home.raw));
            let gate = Gate::close_raw(other.raw);
            touch(address, 1, other.raw);
            c!(cuh_address_free(address, other.raw));
            drop(other);
            give_the_background_a_chance();
            let meanwhile = home.alloc(MIB);
            assert!(meanwhile.address.abs_diff(address) >= MIB as u64, "{way:?}");
            gate.open();
            flush();
            assert_eq!(home.alloc(MIB).address, address, "{way:?}");
        }
    });
}

#[test]
fn only_the_start_of_a_live_allocation_can_be_freed() {
    with_heap(|| {
        let [stream] = streams();
        let (raw, buffer) = (raw(&stream), alloc(&stream, 512));
        let address = c_get!(cuh_address_alloc(0, raw, 1024, 0, _));
        let statuses = [address + 512, buffer.address(), address, address, 0]
            .map(|at| try_c!(cuh_address_free(at, raw)));
        let refused = CUH_ERROR_INVALID_ARGUMENT;
        assert_eq!(statuses, [refused, refused, CUH_OK, refused, CUH_OK]);
        assert_eq!(c_get!(cuh_address_alloc(0, raw, 0, 0, _)), 0);
    });
}

#[test]
fn a_default_stream_is_that_of_the_device_and_any_other_must_be_on_it() {
    const DEVICE_ORDINAL: i32 = 9;
    on_simulator(|| {
        let address = c_get!(cuh_address_alloc(1, null_mut(), 1, 0, _));
        let device: i32 = cu_get!(cuPointerGetAttribute(_, DEVICE_ORDINAL, address));
        assert_eq!(device, 1);
        c!(cuh_address_free(address, null_mut()));
        let (user, out) = (User::new(Way::ByAddress), &mut std::mem::MaybeUninit::uninit());
        assert_eq!(try_c!(cuh_address_alloc(1, user.raw, 1, 0, Some(out))), CUH_ERROR_WRONG_CONTEXT);
    });
}
