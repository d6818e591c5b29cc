//! Memory resources, and synchronous memory.

use std::ffi::c_void;

use crate::support::*;

/// What a caller's allocator saw: the call, the address, the size and the current context.
type Seen = Mutex<Vec<(&'static str, u64, usize, usize)>>;

/// An allocator that uses the driver, and refuses a size of 13.
fn allocator(seen: &'static Seen) -> cuh_allocator {
    fn note(seen: *mut c_void, call: &'static str, address: u64, size: usize) {
        // SAFETY: it is the pointer given below.
        let seen = unsafe { &*seen.cast::<Seen>() };
        seen.lock().unwrap().push((call, address, size, current_context().addr()));
    }
    extern "C" fn allocate(seen: *mut c_void, size: usize, out_address: *mut u64) -> i32 {
        if size == 13 {
            return INJECTED;
        }
        let address = cu_get!(cuMemAlloc_v2(_, size));
        note(seen, "allocate", address, size);
        // SAFETY: the library passes an output.
        unsafe { out_address.write(address) };
        CUH_OK
    }
    extern "C" fn deallocate(seen: *mut c_void, address: u64, size: usize) {
        note(seen, "deallocate", address, size);
        cu!(cuMemFree_v2(address));
    }
    cuh_allocator {
        struct_size: size_of::<cuh_allocator>(),
        allocate: Some(allocate),
        deallocate: Some(deallocate),
        user: std::ptr::from_ref(seen).cast_mut().cast(),
        keep_alive: null(),
        host: null(),
        flags: 0,
        on_host: 0,
    }
}

fn custom(context: &ContextHandle, allocator: &cuh_allocator) -> MemoryResourceHandle {
    take(c_get!(cuh_memory_resource_for_allocator(CHandle::new(context).get(), allocator, _)))
}

#[test]
fn making_one_does_no_cuda_work_and_the_first_use_retains_the_context() {
    isolated(|| {
        let resource = MemoryResourceHandle::for_device(0, MemoryKind::Device).unwrap();
        assert_eq!(resource.location().device(), 0);
        assert_eq!(try_cu!(cuDeviceGetCount(&mut 0)), 3, "the driver must still be uninitialized");

        let buffer = resource.alloc(None, 64).unwrap();
        assert_eq!(context_of_memory(buffer.address()), cu_get!(cuDevicePrimaryCtxRetain(_, 0)));
        assert!(current_context().is_null());

        let missing = MemoryResourceHandle::for_device(device_count().unwrap(), MemoryKind::Device).unwrap();
        assert_eq!(status_of(missing.alloc(None, 64)), INVALID_DEVICE);
    });
}

#[test]
fn it_allocates_in_its_own_context_whichever_is_current() {
    tidy(|| {
        let (own, other) = (second_context(), primary());
        let unbound = StreamHandle::per_thread(None).unwrap();
        for kind in [MemoryKind::Device, MemoryKind::Pinned, MemoryKind::Managed] {
            let resource = MemoryResourceHandle::for_context(&own, kind).unwrap();
            in_every_ambience(&own, &other, || {
                let buffer = resource.alloc(Some(&unbound), 64).unwrap();
                let address = buffer.address();
                assert_eq!(context_of_memory(address), own.raw().unwrap());
                assert_eq!(buffer.deallocation_stream().unwrap(), StreamHandle::legacy(Some(&own)).ok());
                drop(buffer);
                flush();
                assert_eq!(memory_type(address), None, "{kind:?} memory was not freed");
            });
        }
    });
}

#[test]
fn every_resource_says_where_its_memory_is_and_the_driver_agrees() {
    static SEEN: Seen = Mutex::new(Vec::new());
    tidy(|| {
        let (context, last) = (primary(), device_count().unwrap() - 1);
        let of_device = |device, kind| MemoryResourceHandle::for_device(device, kind).unwrap();
        let of_pool = |pool| MemoryResourceHandle::for_pool(&pool).unwrap();
        let (device_only, both) = (CUH_DEVICE_ACCESSIBLE, CUH_DEVICE_ACCESSIBLE | CUH_HOST_ACCESSIBLE);
        for (resource, device, flags, driver_type) in [
            (of_device(last, MemoryKind::Device), last, device_only, DEVICE_MEMORY),
            (of_device(0, MemoryKind::Pinned), -1, both, HOST_MEMORY),
            (of_device(0, MemoryKind::Managed), 0, both, DEVICE_MEMORY),
            (of_pool(new_pool()), 0, device_only, DEVICE_MEMORY),
            (of_pool(pool_with(|options| options.pinned_host = true)), -1, both, HOST_MEMORY),
            (custom(&context, &allocator(&SEEN)), 0, device_only, DEVICE_MEMORY),
        ] {
            let c_resource = CHandle::new(&resource);
            assert_eq!(c_get!(cuh_memory_resource_location(c_resource.get(), _, None)), device);
            assert_eq!(c_get!(cuh_memory_resource_location(c_resource.get(), None, _)), flags);

            let buffer = resource.alloc(None, 64).unwrap();
            let stream = buffer.deallocation_stream().unwrap().unwrap();
            let mut bytes = [0; 64];
            buffer.write(0, &[6; 64], &stream).and_then(|()| buffer.read(0, &mut bytes, &stream)).unwrap();
            assert_eq!(bytes, [6; 64]);
            assert_filled(&buffer, 6, &stream);
            assert_eq!(memory_type(buffer.address()), Some(driver_type), "{resource:?}");
            assert_eq!(buffer.location().unwrap(), resource.location());
            // For borrowed memory the library has to ask the driver.
            assert_eq!(watched(&buffer).0.location().unwrap(), resource.location(), "{resource:?}");
            if flags == both {
                assert_eq!(host_bytes(&buffer), [6; 64]);
            }
            assert_eq!(resource.alloc(None, 0).unwrap().address(), 0);
        }
    });
}

#[test]
fn it_frees_after_the_work_on_the_recorded_stream() {
    tidy(|| {
        let context = primary();
        let stream = new_stream(&context);
        let result = alloc(&stream, 64);
        for kind in [MemoryKind::Device, MemoryKind::Pinned, MemoryKind::Managed] {
            let buffer = MemoryResourceHandle::for_device(0, kind).unwrap().alloc(Some(&stream), 64).unwrap();
            let (address, value) = (buffer.address(), kind as u8 + 1);
            fill_raw(&buffer, value, &stream);
            let gate = Gate::close(&stream);
            cu!(cuMemcpyAsync(result.address(), address, 64, raw(&stream)));
            drop(buffer);
            give_the_background_a_chance();
            assert!(memory_type(address).is_some(), "{kind:?} memory was freed early");
            gate.open();
            flush();
            assert_eq!(memory_type(address), None);
            assert_filled(&result, value, &stream);
        }
    });
}

#[test]
fn a_callers_allocator_runs_in_its_context_and_gets_each_block_back_once() {
    static SEEN: Seen = Mutex::new(Vec::new());
    tidy(|| {
        let (own, other) = (second_context(), primary());
        let (stream, (owner, witness)) = (new_stream(&own), Witness::new());
        let resource =
            custom(&own, &cuh_allocator { keep_alive: CHandle::new(&owner).get(), ..allocator(&SEEN) });
        drop(owner);
        assert_eq!(status_of(resource.alloc(None, 13)), INJECTED);
        resource.alloc(None, 0).unwrap();

        let buffer = with_current(&other, || resource.alloc(Some(&stream), 100).unwrap());
        let (address, context) = (buffer.address(), own.raw().unwrap().addr());
        let gate = Gate::close(&stream);
        drop((resource, buffer));
        witness.assert_held();
        assert_eq!(*SEEN.lock().unwrap(), [("allocate", address, 100, context)]);
        gate.open();
        witness.assert_gone();
        assert_eq!(SEEN.lock().unwrap()[1..], [("deallocate", address, 100, context)]);
    });
}

#[test]
fn allocating_spoils_no_capture() {
    static SEEN: Seen = Mutex::new(Vec::new());
    tidy(|| {
        let context = primary();
        let (stream, captured) = (new_stream(&context), new_stream(&context));
        let resources = [
            MemoryResourceHandle::for_device(0, MemoryKind::Device).unwrap(),
            MemoryResourceHandle::for_device(0, MemoryKind::Pinned).unwrap(),
            MemoryResourceHandle::for_device(0, MemoryKind::Managed).unwrap(),
            MemoryResourceHandle::for_pool(&new_pool()).unwrap(),
            custom(&context, &allocator(&SEEN)),
        ];
        let buffers = during_raw_capture(raw(&captured), CAPTURE_GLOBAL, || {
            let on_each = |resource: &MemoryResourceHandle| {
                [None, Some(&stream), Some(&captured)].map(|stream| resource.alloc(stream, 64).unwrap())
            };
            resources.each_ref().map(on_each)
        });
        context.synchronize().unwrap();
        for buffer in buffers.as_flattened() {
            fill_raw(buffer, 5, &stream);
            assert_filled(buffer, 5, &stream);
        }
    });
}
