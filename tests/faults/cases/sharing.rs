//! Virtual memory, and what is shared with other processes.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::sync::LazyLock;

use cuhandle::IpcDescriptor;

use super::prelude::*;
use crate::kinds::sharing::peer::{Export, Exporter, Peer};

const GRANULE: usize = 2 << 20;
const DESCRIPTOR_SIZE: usize = IpcDescriptor::SIZE;

/// It ends when this process does.
static PEER: LazyLock<Peer> = LazyLock::new(Peer::start);
static POOL: LazyLock<Export> = LazyLock::new(|| PEER.export(Exporter::pool));
static EVENT: LazyLock<Export> = LazyLock::new(|| PEER.export(Exporter::event));
static MEMORY: LazyLock<Export> = LazyLock::new(|| PEER.export(Exporter::memory));

pub fn cases() -> Vec<Case> {
    cases! { |t|
        cuh_device_ptr_alloc_virtual(t.stream(), SIZE, 0, 0, _);
        cuh_device_ptr_grow(growable(t, 4 * GRANULE), 2 * GRANULE, _);
        cuh_device_ptr_grow(growable(t, GRANULE), 2 * GRANULE, _);
        cuh_device_ptr_from_mappings(t.stream(), &mapping(t), 1, _);
        cuh_device_ptr_from_physical_memory(t.stream(), [memory(t, 0), memory(t, 0)].as_ptr(), 2, _);
        cuh_device_ptr_mapping_count(growable(t, 0), _);
        cuh_device_ptr_mapping(growable(t, 0), 0, _);

        cuh_physical_memory_granularity(0, 0, _);
        cuh_physical_memory_create(0, GRANULE, 0, _);
        { let raw = t.lend(raw_memory(), |raw| cu!(cuMemRelease(raw))); }
        cuh_physical_memory_borrow(0, raw, GRANULE, t.owner(), _);
        cuh_physical_memory_adopt(0, raw_memory(), GRANULE, _);
        cuh_physical_memory_raw(memory(t, 0), _);
        cuh_physical_memory_size(memory(t, 0), _);
        cuh_physical_memory_location(memory(t, 0), _, _);

        cuh_reservation_create(GRANULE, 0, 0, _);
        { let address = t.lend(raw_reservation(), |address| cu!(cuMemAddressFree(address, GRANULE))); }
        cuh_reservation_borrow(address, GRANULE, t.owner(), _);
        cuh_reservation_adopt(raw_reservation(), GRANULE, _);
        cuh_reservation_address(reservation(t), _);
        cuh_reservation_size(reservation(t), _);

        cuh_mapping_create(reservation(t), 0, memory(t, 0), _);
        { let (reservation, memory) = mapped_by_others(t); unmap_afterwards(t, reservation); }
        cuh_mapping_borrow(reservation, 0, memory, t.owner(), _);
        { let (reservation, memory) = mapped_by_others(t); } cuh_mapping_adopt(reservation, 0, memory, _);
        cuh_mapping_address(mapping(t), _);
        cuh_mapping_size(mapping(t), _);
        cuh_mapping_physical_memory(mapping(t), _);
        cuh_mapping_reservation(mapping(t), _);
        cuh_mapping_get_access(mapping(t), 0, _);
        cuh_mapping_set_access(mapping(t), 1, CUH_ACCESS_READ_WRITE);

        cuh_ipc_descriptor_info(descriptor(t, &POOL), DESCRIPTOR_SIZE, _, _);
        cuh_pool_export(t.pool(CUH_POOL_SHAREABLE), _, @file_descriptor(t));
        cuh_pool_import(descriptor(t, &POOL), DESCRIPTOR_SIZE, POOL.fd().as_raw_fd(), _);
        {
            let pool = t.pool(CUH_POOL_SHAREABLE);
            c_get!(cuh_pool_export(pool, _, file_descriptor(t)));
        }
        cuh_device_ptr_export(make!(t, cuh_device_ptr_alloc_from_pool(pool, t.other_stream(), SIZE, _)), _);
        {
            static BUFFER: LazyLock<Export> = LazyLock::new(|| PEER.export(Exporter::buffer));
            let pool = t.keep(into_c(POOL.pool()).unwrap()).cast();
        }
        cuh_device_ptr_import(pool, t.stream(), descriptor(t, &BUFFER), DESCRIPTOR_SIZE, _);
        { let flags = CUH_EVENT_INTERPROCESS | CUH_EVENT_DISABLE_TIMING; }
        cuh_event_export(make!(t, cuh_event_create(t.context, flags, _)), _);
        cuh_event_import(t.context, descriptor(t, &EVENT), DESCRIPTOR_SIZE, _);
        cuh_physical_memory_export(memory(t, CUH_PHYSICAL_MEMORY_SHAREABLE), _, @file_descriptor(t));
        cuh_physical_memory_import(descriptor(t, &MEMORY), DESCRIPTOR_SIZE, MEMORY.fd().as_raw_fd(), _);
    }
}

fn raw_memory() -> u64 {
    // A `CUmemAllocationProp` for pinned memory on device 0.
    let properties: [u32; 8] = [1, 0, 1, 0, 0, 0, 0, 0];
    cu_get!(cuMemCreate(_, GRANULE, &properties, 0))
}

fn raw_reservation() -> u64 {
    cu_get!(cuMemAddressReserve(_, GRANULE, 0, 0, 0))
}

fn memory(t: &Trial, flags: u32) -> cuh_physical_memory {
    make!(t, cuh_physical_memory_create(0, GRANULE, flags, _))
}

fn reservation(t: &Trial) -> cuh_reservation {
    make!(t, cuh_reservation_create(GRANULE, 0, 0, _))
}

fn mapping(t: &Trial) -> cuh_mapping {
    make!(t, cuh_mapping_create(reservation(t), 0, memory(t, 0), _))
}

fn growable(t: &Trial, capacity: usize) -> cuh_device_ptr {
    make!(t, cuh_device_ptr_alloc_virtual(t.other_stream(), SIZE, capacity, 0, _))
}

fn mapped_by_others(t: &Trial) -> (cuh_reservation, cuh_physical_memory) {
    let (reservation, memory) = (reservation(t), memory(t, 0));
    let (address, raw) =
        (c_get!(cuh_reservation_address(reservation, _)), c_get!(cuh_physical_memory_raw(memory, _)));
    cu!(cuMemMap(address, GRANULE, 0, raw, 0));
    (reservation, memory)
}

fn unmap_afterwards(t: &Trial, reservation: cuh_reservation) {
    let kept: cuhandle::ReservationHandle = from_c(reservation.cast()).unwrap().try_into().unwrap();
    t.afterwards(move || cu!(cuMemUnmap(kept.address(), GRANULE)));
}

fn descriptor(t: &Trial, export: &Export) -> *const c_void {
    t.place(export.descriptor.to_bytes()).cast()
}

/// An output that is closed in the end.
fn file_descriptor(t: &Trial) -> Option<&'static mut MaybeUninit<i32>> {
    let place = t.place(MaybeUninit::new(-1));
    // SAFETY: the place outlasts this step, and holds -1 or a descriptor that is ours.
    t.afterwards(move || _ = unsafe { libc::close((*place).assume_init()) });
    // SAFETY: nothing else uses it during the call.
    unsafe { place.as_mut() }
}
