//! Borrowing and adopting raw values, and telling a resource from a later one at the same address.

use std::ffi::c_void;

use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Family {
    Stream,
    Event,
    Pool,
    Library,
}

const FAMILIES: [Family; 4] = [Family::Stream, Family::Event, Family::Pool, Family::Library];

type RawValue = *mut c_void;

impl Family {
    fn create_raw(self) -> RawValue {
        // A `CUmemPoolProps` for pinned memory on device 0.
        let mut properties = [0u32; 22];
        (properties[0], properties[2]) = (1, 1);
        let (code, none) = (std::ffi::CString::new(kernels::PTX).unwrap(), null::<()>());
        with_current(&primary(), || match self {
            Family::Stream => cu_get!(cuStreamCreate(_, 1)),
            Family::Event => cu_get!(cuEventCreate(_, 0)),
            Family::Pool => cu_get!(cuMemPoolCreate(_, &properties)),
            Family::Library => cu_get!(cuLibraryLoadData(_, code.as_ptr(), none, none, 0, none, none, 0)),
        })
    }

    fn destroy_raw(self, raw: RawValue) {
        match self {
            Family::Stream => cu!(cuStreamDestroy_v2(raw)),
            Family::Event => cu!(cuEventDestroy_v2(raw)),
            Family::Pool => cu!(cuMemPoolDestroy(raw)),
            Family::Library => cu!(cuLibraryUnload(raw)),
        }
    }

    /// One that the library has created, and its raw value.
    fn create(self) -> (cuh_handle, RawValue) {
        let handle: cuh_handle = match self {
            Family::Stream => give(new_stream(&primary())),
            Family::Event => give(new_event(&primary())),
            Family::Pool => give(new_pool()),
            Family::Library => give(kernels::library()),
        };
        (handle, self.raw(handle))
    }

    fn raw(self, handle: cuh_handle) -> RawValue {
        match self {
            Family::Stream => c_get!(cuh_stream_raw(handle.cast(), _)).cast(),
            Family::Event => c_get!(cuh_event_raw(handle.cast(), _)).cast(),
            Family::Pool => c_get!(cuh_pool_raw(handle.cast(), _)).cast(),
            Family::Library => c_get!(cuh_library_raw(handle.cast(), _)).cast(),
        }
    }

    fn borrow(self, raw: RawValue, keep_alive: cuh_handle) -> cuh_handle {
        let context = CHandle::new(&primary());
        match self {
            Family::Stream => c_get!(cuh_stream_borrow(raw.cast(), keep_alive, _)).cast(),
            Family::Event => c_get!(cuh_event_borrow(context.get(), raw.cast(), keep_alive, _)).cast(),
            Family::Pool => c_get!(cuh_pool_borrow(0, raw.cast(), 0, keep_alive, _)).cast(),
            Family::Library => c_get!(cuh_library_borrow(raw.cast(), keep_alive, _)).cast(),
        }
    }

    fn adopt(self, raw: RawValue) -> cuh_handle {
        let context = CHandle::new(&primary());
        match self {
            Family::Stream => c_get!(cuh_stream_adopt(raw.cast(), _)).cast(),
            Family::Event => c_get!(cuh_event_adopt(context.get(), raw.cast(), _)).cast(),
            Family::Pool => c_get!(cuh_pool_adopt(0, raw.cast(), 0, _)).cast(),
            Family::Library => c_get!(cuh_library_adopt(raw.cast(), _)).cast(),
        }
    }

    /// How many the simulator has.
    fn live(self) -> u64 {
        flush();
        sim::live(&format!("{self:?}").to_lowercase())
    }
}

#[test]
fn a_borrow_is_never_destroyed_and_holds_every_keep_alive() {
    tidy(|| {
        for family in FAMILIES {
            let (raw, witnessed) = (family.create_raw(), [Witness::new(), Witness::new()]);
            let handles =
                witnessed.each_ref().map(|(owner, _)| family.borrow(raw, CHandle::new(owner).get()));
            let witnesses = witnessed.map(|(_, witness)| witness);
            assert_eq!((handles[0], family.raw(handles[0])), (handles[1], raw));
            release(handles[0]);
            witnesses.iter().for_each(Witness::assert_held);
            release(handles[1]);
            witnesses.iter().for_each(Witness::assert_gone);
            family.destroy_raw(raw);
        }
    });
}

#[test]
fn borrowing_what_we_made_gives_the_known_handle() {
    tidy(|| {
        for family in FAMILIES {
            let ((made, raw), (owner, witness)) = (family.create(), Witness::new());
            assert_eq!(family.borrow(raw, CHandle::new(&owner).get()), made);
            // As its own keep-alive it would never go.
            assert_eq!(family.borrow(raw, made), made);
            drop(owner);
            (0..2).for_each(|_| release(made));
            witness.assert_held();
            release(made);
            witness.assert_gone();
        }
    });
}

#[test]
fn a_keep_alive_that_holds_the_resource_makes_no_cycle() {
    tidy(|| {
        let stream = new_stream(&primary());
        let buffer = CHandle::new(&alloc(&stream, 64));
        release(Family::Stream.borrow(raw(&stream).cast(), buffer.get()));
    });
}

#[test]
fn a_keep_alive_on_the_primary_context_goes_when_its_callers_do() {
    tidy(|| {
        let (owner, witness) = Witness::new();
        let context = c_get!(cuh_context_borrow(primary().raw().unwrap(), CHandle::new(&owner).get(), _));
        drop(owner);
        witness.assert_held();
        release(context);
        witness.assert_gone();
    });
}

#[test]
fn adopting_makes_the_known_handle_owning_and_it_is_destroyed_once() {
    Process::new().simulator_only().run_each(FAMILIES, |family| {
        let raw = family.create_raw();
        let (borrowed, before) = (family.borrow(raw, null()), family.live());
        assert_eq!([family.adopt(raw), family.adopt(raw)], [borrowed; 2]);
        (0..2).for_each(|_| release(borrowed));
        assert_eq!(family.live(), before);
        release(borrowed);
        assert_eq!(family.live(), before - 1);
    });
}

#[test]
fn a_failed_adoption_leaves_the_resource_with_its_caller() {
    tidy(|| {
        let context = CHandle::new(&primary());
        let [stream, event, pool, library] = FAMILIES.map(Family::create_raw);
        let memory: u64 = with_current(&primary(), || cu_get!(cuMemAlloc_v2(_, 64)));
        let statuses = [
            try_c!(cuh_stream_adopt(stream.cast(), None)),
            try_c!(cuh_event_adopt(context.get(), event.cast(), None)),
            refused!(cuh_pool_adopt(0, pool.cast(), 1 << 31, _)),
            try_c!(cuh_library_adopt(library.cast(), None)),
            refused!(cuh_device_ptr_adopt(
                context.get(),
                null(),
                memory,
                64,
                CUH_ALLOCATED_BY_MEM_ALLOC_HOST,
                _
            )),
            refused!(cuh_device_ptr_adopt(context.get(), null(), memory, 64, 0, _)),
        ];
        assert_eq!(statuses, [CUH_ERROR_INVALID_ARGUMENT; 6]);
        flush();
        FAMILIES
            .into_iter()
            .zip([stream, event, pool, library])
            .for_each(|(family, raw)| family.destroy_raw(raw));
        cu!(cuMemFree_v2(memory));
    });
}

#[test]
fn adopted_memory_is_freed_as_it_was_allocated() {
    tidy(|| {
        let (context, pool) = (primary(), new_pool());
        let stream = new_stream(&context);
        let adopt_and_release = |address, by| {
            let (context, stream) = (CHandle::new(&context), CHandle::new(&stream));
            release(c_get!(cuh_device_ptr_adopt(context.get(), stream.get(), address, 64, by, _)));
            flush();
        };
        let allocations: [(&dyn Fn() -> u64, _); 3] = [
            (&|| cu_get!(cuMemAlloc_v2(_, 64)), CUH_ALLOCATED_BY_MEM_ALLOC),
            (&|| cu_get!(cuMemAllocManaged(_, 64, 1)), CUH_ALLOCATED_BY_MEM_ALLOC),
            (&|| cu_get!(cuMemAllocHost_v2(_, 64)), CUH_ALLOCATED_BY_MEM_ALLOC_HOST),
        ];
        for (allocate, by) in allocations {
            let address = with_current(&context, allocate);
            adopt_and_release(address, by);
            assert_eq!(memory_type(address), None);
        }
        let address = cu_get!(cuMemAllocFromPoolAsync(_, 64, pool.raw(), raw(&stream)));
        adopt_and_release(address, CUH_ALLOCATED_BY_MEM_ALLOC_ASYNC);
        stream.synchronize().unwrap();
        assert_eq!(pool_bytes_in_use(pool.raw()), 0);
    });
}

#[test]
fn each_borrow_of_memory_is_a_view_of_its_own_and_frees_nothing() {
    tidy(|| {
        let context = primary();
        let (stream, address): (_, u64) =
            (new_stream(&context), with_current(&context, || cu_get!(cuMemAlloc_v2(_, 64))));
        let [small, large]: [DevicePtrHandle; 2] =
            [8, 64].map(|size| take(c_get!(cuh_device_ptr_borrow(address, size, null(), _))));
        assert_ne!(small, large);
        assert_eq!(small.deallocation_stream().unwrap(), None);
        large.fill(0, 64, 1, &stream).unwrap();
        assert_eq!(status_of(small.fill(0, 9, 1, &stream)), CUH_ERROR_INVALID_ARGUMENT);
        drop((small, large));
        flush();
        cu!(cuMemFree_v2(address));
    });
}

#[test]
fn borrowing_a_capturing_stream_leaves_the_capture_valid() {
    tidy(|| {
        let raw = create_raw_stream(&primary());
        let during = during_raw_capture(raw, CAPTURE_GLOBAL, || {
            let stream = borrow_stream(raw);
            assert_eq!(borrow_stream(raw), stream);
            assert_eq!((stream.device().unwrap(), stream.is_capturing().unwrap()), (0, true));
            assert_eq!(status_of(stream.flags()), CUH_ERROR_CAPTURING);
            stream
        });
        assert_eq!(borrow_stream(raw), during);
        cu!(cuStreamDestroy_v2(raw));
    });
}

/// Destroys `old`, and makes streams until the driver has reused its address.
fn recreate_at(old: CUstream) {
    cu!(cuStreamDestroy_v2(old));
    let others = (0..1000).map(|_| create_raw_stream(&primary())).take_while(|new| *new != old);
    let others: Vec<CUstream> = others.collect();
    assert!(others.len() < 1000, "the address was never reused");
    others.into_iter().for_each(|other| cu!(cuStreamDestroy_v2(other)));
}

// In a heap that other tests have used, the freed address may merge with a neighbour and never come back.
#[test]
fn a_new_stream_at_an_old_address_is_another_resource() {
    isolated(|| {
        let raw = create_raw_stream(&primary());
        let stale = borrow_stream(raw);
        recreate_at(raw);
        let new: StreamHandle = take(c_get!(cuh_stream_adopt(raw, _)));
        assert_ne!(new, stale);
        // The stale handle must take neither the stream nor its registry entry with it.
        drop(stale);
        flush();
        assert_eq!(borrow_stream(raw), new);
        cu!(cuStreamSynchronize(raw));
    });
}

#[test]
fn a_stale_borrow_does_not_stand_for_what_we_create_at_its_address() {
    Process::new().simulator_only().env("CUHANDLE_CACHE", "0").run_each(FAMILIES, |family| {
        let old = family.create_raw();
        let stale = family.borrow(old, null());
        family.destroy_raw(old);
        let (made, raw) = family.create();
        assert_ne!(made, stale);
        release(stale);
        assert_eq!(family.borrow(raw, null()), made);
        (0..2).for_each(|_| release(made));
    });
}

#[test]
fn a_reset_primary_context_is_another_resource_at_the_same_address() {
    isolated(|| {
        let old = primary();
        let (old_raw, stream, event) = (old.raw().unwrap(), new_stream(&old), new_event(&old));
        drop((alloc(&stream, 64), new_event(&old)));
        stream.synchronize().unwrap();
        cu!(cuDevicePrimaryCtxReset_v2(0));

        let new = primary();
        assert_eq!(new.raw().unwrap(), old_raw);
        assert_ne!(new, old);
        let statuses = [
            status_of(old.raw()),
            status_of(old.synchronize()),
            status_of(StreamHandle::create(&old, StreamFlags::empty(), 0)),
            status_of(EventHandle::create(&old, EventFlags::empty())),
            status_of(stream.synchronize()),
            status_of(DevicePtrHandle::alloc(&stream, 64)),
            status_of(event.query()),
        ];
        assert_eq!(statuses, [CUH_ERROR_CONTEXT_LOST; 7]);

        let new_stream = new_stream(&new);
        new_event(&new).record(&new_stream).unwrap();
        drop((old, stream, event));
        flush();
        assert_eq!(take::<ContextHandle>(c_get!(cuh_context_borrow(old_raw, null(), _))), new);
        new.synchronize().unwrap();
        assert_eq!(everyday_bytes(), 0, "the cached block outlived the reset");
        cu!(cuStreamSynchronize(raw(&new_stream)));
    });
}
