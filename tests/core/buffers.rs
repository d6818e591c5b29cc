//! Transfers, views, and the kinds of memory.

use crate::support::*;

#[test]
fn transfers_touch_exactly_their_range() {
    tidy(|| {
        let stream = new_stream(&primary());
        let (first, second) = (alloc(&stream, 8), alloc(&stream, 8));
        first.write(0, &[0, 1, 2, 3, 4, 5, 6, 7], &stream).unwrap();
        first.write(6, &[60], &stream).unwrap();
        first.fill(1, 2, 9, &stream).unwrap();
        assert_eq!(contents(&first, &stream), [0, 9, 9, 3, 4, 5, 60, 7]);

        fill_raw(&second, 8, &stream);
        second.copy_from(1, &first, 4, 3, &stream).unwrap();
        second.copy_from(6, &second, 1, 2, &stream).unwrap();
        assert_eq!(contents(&second, &stream), [8, 4, 5, 60, 8, 8, 4, 5]);

        let mut bytes = [0; 4];
        second.read(2, &mut bytes[1..3], &stream).unwrap();
        assert_eq!(bytes, [0, 5, 60, 0]);
    });
}

#[test]
fn host_memory_is_left_alone_once_a_transfer_has_returned() {
    tidy(|| {
        let context = primary();
        let stream = new_stream(&context);
        // The driver would copy pinned memory later, when the stream gets there.
        let (buffer, pinned) =
            (alloc(&stream, 64), DevicePtrHandle::alloc_pinned(&context, None, 64).unwrap());
        let (c_buffer, c_stream, host) = (CHandle::new(&buffer), CHandle::new(&stream), pinned.address());
        assert_waits_for(Gate::close(&stream), || {
            c!(cuh_device_ptr_write(c_buffer.get(), 0, host as _, 64, c_stream.get()));
        });
        let gate = Gate::close(&stream);
        fill_raw(&buffer, 3, &stream);
        assert_waits_for(gate, || {
            c!(cuh_device_ptr_read(c_buffer.get(), 0, host as _, 64, c_stream.get()));
            assert_eq!(host_bytes(&pinned), [3; 64]);
        });
    });
}

#[test]
fn every_transfer_records_its_use() {
    tidy(|| {
        let stream = new_stream(&primary());
        let (memory, other) = (alloc(&stream, 64), alloc(&stream, 64));
        let uses: [&dyn Fn(&DevicePtrHandle) -> _; 4] = [
            &|buffer| buffer.fill(0, 64, 1, &stream),
            &|buffer| buffer.copy_from(0, &other, 0, 64, &stream),
            &|buffer| other.copy_from(0, buffer, 0, 64, &stream),
            &|buffer| buffer.view(8, 8)?.fill(0, 8, 1, &stream),
        ];
        for queue in uses {
            let ((buffer, witness), gate) = (watched(&memory), Gate::close(&stream));
            queue(&buffer).unwrap();
            drop(buffer);
            witness.assert_held();
            gate.open();
            witness.assert_gone();
        }
    });
}

#[test]
fn a_view_has_its_own_bounds_and_holds_its_parent() {
    tidy(|| {
        let (pool, stream) = (new_pool(), new_stream(&primary()));
        let parent = DevicePtrHandle::alloc_from_pool(&pool, &stream, MIB).unwrap();
        fill_raw(&parent, 0, &stream);
        let (start, inner) = (parent.address(), parent.view(2, 10).unwrap().view(1, 4).unwrap());
        assert_eq!((inner.address(), inner.size()), (start + 3, 4));
        assert_eq!(inner.deallocation_stream().unwrap().as_ref(), Some(&stream));
        drop(parent);
        flush();
        stream.synchronize().unwrap();
        assert_eq!(pool_bytes_in_use(pool.raw()), MIB as u64);

        assert_eq!(status_of(inner.fill(0, 5, 1, &stream)), CUH_ERROR_INVALID_ARGUMENT);
        assert_eq!(status_of(inner.view(3, 2)), CUH_ERROR_INVALID_ARGUMENT);
        assert_eq!(inner.view(4, 0).unwrap().size(), 0);
        inner.fill(0, 4, 1, &stream).unwrap();
        assert_eq!(read_raw(&stream, start, 8), [0, 0, 0, 1, 1, 1, 1, 0]);
        drop(inner);
        flush();
        stream.synchronize().unwrap();
        assert_eq!(pool_bytes_in_use(pool.raw()), 0);
    });
}

#[test]
fn registered_memory_is_pinned_until_its_uses_are_done() {
    #[repr(align(4096))]
    struct Page([u8; 4096]);
    tidy(|| {
        let context = primary();
        let (stream, (owner, witness)) = (new_stream(&context), Witness::new());
        let mut page = Box::new(Page([0; 4096]));
        let (c_context, pointer) = (CHandle::new(&context), page.0.as_mut_ptr().cast());
        let keep_alive: cuh_handle = give(owner);
        let buffer: DevicePtrHandle = take(c_get!(cuh_device_ptr_register_host(
            c_context.get(),
            null(),
            pointer,
            4096,
            0,
            keep_alive,
            _
        )));
        const ALREADY_REGISTERED: i32 = 712;
        let twice =
            refused!(cuh_device_ptr_register_host(c_context.get(), null(), pointer, 4096, 0, keep_alive, _));
        assert_eq!(twice, ALREADY_REGISTERED);
        release(keep_alive);
        assert_eq!(buffer.location().unwrap().device(), -1);

        let gate = Gate::close(&stream);
        buffer.fill(0, 4096, 2, &stream).unwrap();
        drop(buffer);
        witness.assert_held();
        assert_eq!(memory_type(pointer as u64), Some(HOST_MEMORY));
        gate.open();
        witness.assert_gone();
        assert_eq!(memory_type(pointer as u64), None);
        assert_eq!(page.0, [2; 4096]);
    });
}

#[test]
fn managed_memory_is_managed() {
    const IS_MANAGED: i32 = 8;
    tidy(|| {
        let buffer = DevicePtrHandle::alloc_managed(&primary(), None, 64).unwrap();
        assert_eq!(1u32, cu_get!(cuPointerGetAttribute(_, IS_MANAGED, buffer.address())));
    });
}

#[test]
fn size_zero_gives_a_valid_empty_buffer_and_no_allocation() {
    tidy(|| {
        let (context, pool) = (primary(), new_pool());
        let (stream, other) = (new_stream(&context), new_stream(&context));
        let pools = [pool.clone(), PoolHandle::library(0).unwrap()];
        pools[1].set_attribute(PoolAttribute::USED_MEM_HIGH, 0).unwrap();
        let empties = [
            DevicePtrHandle::alloc(&stream, 0),
            DevicePtrHandle::alloc_from_pool(&pool, &stream, 0),
            DevicePtrHandle::alloc_sync(&context, Some(&stream), 0),
            DevicePtrHandle::alloc_pinned(&context, Some(&stream), 0),
            DevicePtrHandle::alloc_managed(&context, Some(&stream), 0),
        ];
        for empty in empties.map(Result::unwrap) {
            assert_eq!((empty.address(), empty.size()), (0, 0));
            assert_eq!(empty.deallocation_stream().unwrap().as_ref(), Some(&stream));
            empty.fill(0, 0, 1, &other).unwrap();
            empty.copy_from(0, &empty.view(0, 0).unwrap(), 0, 0, &other).unwrap();
            empty.write(0, &[], &other).unwrap();
            c!(cuh_device_ptr_read(CHandle::new(&empty).get(), 0, null_mut(), 0, CHandle::new(&other).get()));
            empty.set_deallocation_stream(&other, Handover::AfterOldStream).unwrap();
            assert_eq!(status_of(empty.fill(0, 1, 1, &other)), CUH_ERROR_INVALID_ARGUMENT);
        }
        for pool in pools {
            assert_eq!(driver_attribute(pool.raw(), PoolAttribute::USED_MEM_HIGH), 0);
        }
        if is_simulator() {
            assert!(!sim::calls_since(0).iter().any(|call| call.name.starts_with("cuMemAlloc")));
        }
    });
}
