//! Buffers, pools, memory resources and the cache.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use cuhandle::raw::CUmemoryPool;

use super::prelude::*;

pub fn cases() -> Vec<Case> {
    cases! { |t|
        cuh_device_ptr_alloc(t.stream(), SIZE, _);
        cuh_device_ptr_alloc(with_cached_block(t.stream()), SIZE, _);
        cuh_device_ptr_alloc_aligned(t.stream(), SIZE, 1 << 16, _);
        cuh_device_ptr_alloc_from_pool(t.pool(0), t.stream(), SIZE, _);
        cuh_device_ptr_alloc_from_pool(t.pool(CUH_POOL_CACHED), t.stream(), SIZE, _);
        cuh_device_ptr_alloc_sync(t.context, t.stream(), SIZE, _);
        cuh_device_ptr_alloc_sync(t.context, null(), SIZE, _);
        cuh_device_ptr_alloc_pinned(t.context, t.stream(), SIZE, _);
        cuh_device_ptr_alloc_managed(t.context, t.stream(), SIZE, _);
        cuh_device_ptr_register_host(t.context, t.stream(), @unregistered_page(), SIZE, 0, t.owner(), _);
        cuh_device_ptr_borrow(lent_memory(t), SIZE, t.owner(), _);
        cuh_device_ptr_adopt(t.context, t.stream(), raw_memory(), SIZE, CUH_ALLOCATED_BY_MEM_ALLOC, _);
        { let address: u64 = cu_get!(cuMemAllocAsync(_, SIZE, t.raw_stream())); }
        cuh_device_ptr_adopt(t.context, t.stream(), address, SIZE, CUH_ALLOCATED_BY_MEM_ALLOC_ASYNC, _);
        cuh_device_ptr_view(t.buffer(), 16, 16, _);
        cuh_device_ptr_address(t.buffer(), _);
        cuh_device_ptr_size(t.buffer(), _);
        cuh_device_ptr_location(t.buffer(), _, _);
        cuh_device_ptr_deallocation_stream(t.buffer(), _);
        cuh_device_ptr_set_deallocation_stream(t.buffer(), t.stream(), 0);
        cuh_device_ptr_set_deallocation_stream(t.keep(in_use(t)), t.other_stream(), 0);
        cuh_device_ptr_release_on(t.unkept_buffer(), t.stream(), 0);
        cuh_device_ptr_release_on(in_use(t), t.other_stream(), 0);
        cuh_device_ptr_record_use(t.buffer(), t.stream());
        cuh_device_ptr_fill(t.buffer(), 0, SIZE, 1, t.stream());
        cuh_device_ptr_copy(t.buffer(), 0, t.buffer(), 0, SIZE, t.stream());
        cuh_device_ptr_write(t.buffer(), 0, t.bytes::<c_void>(), SIZE, t.stream());
        cuh_device_ptr_read(t.buffer(), 0, t.bytes(), SIZE, t.stream());

        cuh_pool_create(0, null(), _);
        cuh_pool_default(0, _);
        cuh_pool_current(0, _);
        cuh_pool_library(0, _);
        cuh_pool_borrow(0, t.lend(raw_pool(), |raw| cu!(cuMemPoolDestroy(raw))), 0, t.owner(), _);
        cuh_pool_adopt(0, raw_pool(), 0, _);
        cuh_pool_raw(t.pool(0), _);
        cuh_pool_get_attribute(t.pool(0), CUH_POOL_ATTR_USED_MEM_CURRENT, _);
        cuh_pool_set_attribute(t.pool(0), CUH_POOL_ATTR_RELEASE_THRESHOLD, 1);
        cuh_pool_keep_memory(make!(t, cuh_pool_adopt(0, raw_pool(), 0, _)));
        { with_cached_block(t.other_stream()); } cuh_pool_trim(make!(t, cuh_pool_library(0, _)), 0);
        cuh_pool_get_access(t.pool(0), 1, _);
        cuh_pool_set_access(t.pool(0), 1, CUH_ACCESS_READ_WRITE);

        cuh_memory_resource_for_device(0, CUH_MEMORY_DEVICE, _);
        cuh_memory_resource_for_context(t.context, CUH_MEMORY_PINNED, _);
        cuh_memory_resource_for_pool(t.pool(0), _);
        cuh_memory_resource_for_allocator(t.context, &allocator(t), _);
        cuh_memory_resource_location(device_resource(t), _, _);
        cuh_memory_resource_alloc(device_resource(t), t.stream(), SIZE, _);
        { let custom = make!(t, cuh_memory_resource_for_allocator(t.context, &allocator(t), _)); }
        cuh_memory_resource_alloc(custom, t.stream(), SIZE, _);

        cuh_address_alloc(0, t.raw_stream(), SIZE, 0, @freed_afterwards(t));
        cuh_address_free(by_address(t), t.raw_stream());
        cuh_address_free(by_address(t), null_mut());
        { with_named_block(t); } cuh_address_try_alloc(0, null_mut(), SIZE, 0, @freed_afterwards(t));
        cuh_address_try_free(with_named_block(t), null_mut());
        cuh_address_find(c_get!(cuh_device_ptr_address(t.buffer(), _)) + 1, _);

        cuh_memory_statistic(0, CUH_STATISTIC_FREE, _);
        cuh_memory_reset_peaks(0);
        { with_cached_block(t.stream()); t.afterwards(|| c!(cuh_memory_set_limit(0, u64::MAX))); }
        cuh_memory_set_limit(0, 0);
        cuh_memory_set_patience(10_000);
        cuh_confine_stalling_frees(0);
        cuh_memory_add_collector(null(), Some(collect_nothing as _), null_mut(), t.owner(), _);

        cuh_cache_get_limits(_, _);
        { c!(cuh_cache_set_limits(1 << 20, 1 << 20)); with_cached_block(t.other_stream()); }
        cuh_cache_set_limits(0, 0);
        cuh_cache_statistics(0, _, _, _);
        { with_cached_block(t.stream()); } cuh_cache_trim(0);
    }
}

extern "C" fn collect_nothing(_: *mut c_void, _: i32, _: usize) {}

/// A place for an address, whose memory is freed afterwards.
fn freed_afterwards(t: &Trial) -> Option<&'static mut MaybeUninit<u64>> {
    let place = t.place(MaybeUninit::new(0));
    // SAFETY: the place lasts as long as the trial, and always has a value.
    unsafe {
        t.on_release(move || cuh_torch_free((*place).assume_init() as *mut c_void, 0, 0, null_mut()));
        place.as_mut()
    }
}

/// Memory that is freed afterwards, if the case has not done so.
fn by_address(t: &Trial) -> u64 {
    let address = c_get!(cuh_address_alloc(0, t.raw_stream(), SIZE, 0, _));
    // So that any stream may free it.
    c!(cuh_stream_synchronize(t.stream()));
    t.on_release(move || _ = try_c!(cuh_address_free(address, null_mut())));
    address
}

/// Memory on the legacy stream, which has as much again free. It is freed afterwards, if the case has not done so.
fn with_named_block(t: &Trial) -> u64 {
    let [address, spare] = [(); 2].map(|()| c_get!(cuh_address_alloc(0, null_mut(), SIZE, 0, _)));
    c!(cuh_address_free(spare, null_mut()));
    t.on_release(move || _ = try_c!(cuh_address_free(address, null_mut())));
    address
}

fn raw_memory() -> u64 {
    cu_get!(cuMemAlloc_v2(_, SIZE))
}

fn lent_memory(t: &Trial) -> u64 {
    t.lend(raw_memory(), |address| cu!(cuMemFree_v2(address)))
}

fn raw_pool() -> CUmemoryPool {
    // A `CUmemPoolProps` for pinned memory on device 0.
    let mut properties = [0u32; 22];
    (properties[0], properties[2]) = (1, 1);
    cu_get!(cuMemPoolCreate(_, &properties))
}

/// Each try gets its own, since a failed one is undone in the background. None is unmapped, since a failed
/// release leaves it registered.
fn unregistered_page() -> *mut c_void {
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: it maps fresh memory.
    unsafe { libc::mmap(null_mut(), SIZE, access, flags, -1, 0) }
}

fn with_cached_block(stream: cuh_stream) -> cuh_stream {
    c!(cuh_release(c_get!(cuh_device_ptr_alloc(stream, SIZE, _)).cast()));
    stream
}

/// A buffer of the trial's stream, with work queued there.
fn in_use(t: &Trial) -> cuh_device_ptr {
    let buffer = c_get!(cuh_device_ptr_alloc(t.stream(), SIZE, _));
    c!(cuh_stream_synchronize(t.stream()));
    t.begin();
    c!(cuh_device_ptr_fill(buffer, 0, SIZE, 1, t.stream()));
    buffer
}

fn device_resource(t: &Trial) -> cuh_memory_resource {
    make!(t, cuh_memory_resource_for_device(0, CUH_MEMORY_DEVICE, _))
}

/// It gives out one block, and the trial's witness must see that come back as often.
fn allocator(t: &Trial) -> cuh_allocator {
    struct Block(u64, crate::support::Witness, Vec<Box<dyn FnOnce()>>);

    unsafe extern "C" fn allocate(user: *mut c_void, _: usize, out: *mut u64) -> cuh_status {
        // SAFETY: it is the block below, which one thread uses at a time, and the library passes a place.
        let (Block(address, witness, promises), out) = unsafe { (&mut *user.cast::<Block>(), &mut *out) };
        promises.push(Box::new(witness.promise()));
        *out = *address;
        CUH_OK
    }

    unsafe extern "C" fn deallocate(user: *mut c_void, _: u64, _: usize) {
        // SAFETY: as above.
        unsafe { &mut *user.cast::<Block>() }.2.pop().expect("a block is freed once")();
    }

    cuh_allocator {
        struct_size: size_of::<cuh_allocator>(),
        allocate: Some(allocate),
        deallocate: Some(deallocate),
        user: t.place(Block(lent_memory(t), t.witness.clone(), Vec::new())).cast(),
        keep_alive: t.owner(),
        host: null(),
        flags: CUH_DEVICE_ACCESSIBLE,
        on_host: 0,
    }
}
