//! Every way to get a buffer.

use std::sync::Mutex;

use cuhandle::{
    AllocatedBy, Allocator, DevicePtrHandle, Handover, Location, MemoryResourceHandle, OwnerHandle,
    PoolHandle, RegisterFlags,
};

use super::{Row, Scene, Subject};
use crate::common::*;
use crate::support::*;

const SIZE: usize = 4096;
const LAUNCH_FAILED: i32 = 719;

pub fn rows() -> Vec<Row> {
    vec![
        Row::on_every_stream("everyday buffer", |scene| in_heap(everyday(scene))),
        Row::on_every_stream("pool buffer", |scene| from_pool(scene, &scene.pool)),
        Row::on_every_stream("cached pool buffer", |scene| from_pool(scene, &scene.cached_pool)),
        Row::on_every_stream("host pool buffer", |scene| from_pool(scene, &scene.host_pool)),
        Row::on_every_stream("synchronous buffer", |scene| known_to_driver(synchronous(scene))),
        Row::on_every_stream("pinned buffer", |scene| {
            known_to_driver(DevicePtrHandle::alloc_pinned(&scene.context, Some(&scene.stream), SIZE).unwrap())
        }),
        Row::on_every_stream("managed buffer", |scene| {
            known_to_driver(
                DevicePtrHandle::alloc_managed(&scene.context, Some(&scene.stream), SIZE).unwrap(),
            )
        }),
        Row::on_every_stream("registered buffer", registered),
        Row::on_every_stream("custom allocator's buffer", custom),
        Row::on_every_stream("view of a pool buffer", |scene| {
            in_heap(everyday(scene).view(256, 512).unwrap())
        }),
        Row::on_every_stream("borrowed buffer", |scene| {
            let subject = borrowed();
            let buffer = DevicePtrHandle::try_from(subject.handle.clone()).unwrap();
            buffer.set_deallocation_stream(&scene.stream, Handover::AfterOldStream).unwrap();
            subject
        }),
        Row::on_every_stream("adopted pool buffer", |scene| {
            let address =
                cu_get!(cuMemAllocFromPoolAsync(_, SIZE, scene.pool.raw(), scene.stream.raw().unwrap()));
            pooled(&scene.pool, adopt(scene, address, AllocatedBy::MemAllocAsync))
        }),
        Row::new("borrowed buffer with no stream", |_| borrowed()),
        Row::new("view of a synchronous buffer", |scene| {
            known_to_driver(synchronous(scene).view(0, 512).unwrap())
        }),
        Row::new("adopted synchronous buffer", |scene| {
            known_to_driver(adopt(scene, cu_get!(cuMemAlloc_v2(_, SIZE)), AllocatedBy::MemAlloc))
        }),
        Row::new("adopted pinned buffer", |scene| {
            known_to_driver(adopt(scene, cu_get!(cuMemAllocHost_v2(_, SIZE)), AllocatedBy::MemAllocHost))
        }),
        Row::new("buffer moved from another stream", |scene| {
            let first = scene.beside();
            let buffer = everyday(&first);
            scene.stream.wait_stream(&first.stream).unwrap();
            buffer.set_deallocation_stream(&scene.stream, Handover::AfterOldStream).unwrap();
            in_heap(buffer)
        }),
        Row::new("buffer that alone holds its pool", |scene| {
            let pool = cached_pool();
            Subject::buffer(DevicePtrHandle::alloc_from_pool(&pool, &scene.stream, SIZE).unwrap())
        }),
        Row::new("empty buffer", |scene| Subject::new(DevicePtrHandle::alloc(&scene.stream, 0).unwrap())),
    ]
}

fn everyday(scene: &Scene) -> DevicePtrHandle {
    DevicePtrHandle::alloc(&scene.stream, SIZE).unwrap()
}

fn synchronous(scene: &Scene) -> DevicePtrHandle {
    DevicePtrHandle::alloc_sync(&scene.context, Some(&scene.stream), SIZE).unwrap()
}

fn adopt(scene: &Scene, address: u64, by: AllocatedBy) -> DevicePtrHandle {
    // SAFETY: each row has just allocated it that way.
    unsafe { DevicePtrHandle::adopt(&scene.context, Some(&scene.stream), address, SIZE, by) }.unwrap()
}

fn from_pool(scene: &Scene, pool: &PoolHandle) -> Subject {
    pooled(pool, DevicePtrHandle::alloc_from_pool(pool, &scene.stream, SIZE).unwrap())
}

fn pooled(pool: &PoolHandle, buffer: DevicePtrHandle) -> Subject {
    let pool = pool.clone();
    Subject::buffer(buffer).gone_when(move || bytes_in_use(&pool) == 0).freed_in_stream_order()
}

/// A trim unmaps the pages of a heap that has no buffer left.
fn in_heap(buffer: DevicePtrHandle) -> Subject {
    let address = buffer.address();
    Subject::buffer(buffer)
        .gone_when(move || everyday_bytes() == 0 && !driver_knows(address))
        .freed_in_stream_order()
}

fn known_to_driver(buffer: DevicePtrHandle) -> Subject {
    let address = buffer.address();
    Subject::buffer(buffer).gone_when(move || !driver_knows(address))
}

fn borrowed() -> Subject {
    let (address, witness) = (cu_get!(cuMemAlloc_v2(_, SIZE)), Witness::default());
    // SAFETY: it is freed only afterwards.
    let buffer = unsafe { DevicePtrHandle::borrow(address, SIZE, Some(&witness.owner())) }.unwrap();
    Subject::buffer(buffer).witnessed_by(witness).afterwards(move || cu!(cuMemFree_v2(address)))
}

fn registered(scene: &Scene) -> Subject {
    #[repr(align(4096))]
    struct Page([u8; SIZE]);

    let (mut page, witness) = (Box::new(Page([0; SIZE])), Witness::default());
    let (pointer, freed) = (page.0.as_mut_ptr().cast(), witness.promise());
    let free = move || {
        // After a fault, nothing can be unregistered.
        let has_faulted = try_cu!(cuStreamIsCapturing(0, &mut 0)) == LAUNCH_FAILED;
        assert!(has_faulted || !driver_knows(page.0.as_ptr() as u64), "it is freed while it is registered");
        drop(page);
        freed();
    };
    let (owner, flags) = (OwnerHandle::new(Some(&scene.context), free).unwrap(), RegisterFlags::empty());
    let (stream, keep_alive) = (Some(&scene.stream), Some(owner.as_ref()));
    // SAFETY: the owner keeps the page.
    let buffer =
        unsafe { DevicePtrHandle::register_host(&scene.context, stream, pointer, SIZE, flags, keep_alive) };
    known_to_driver(buffer.unwrap()).witnessed_by(witness)
}

fn custom(scene: &Scene) -> Subject {
    /// Has one block to give.
    struct OneBlock(u64, Mutex<Option<Box<dyn FnOnce() + Send>>>);

    // SAFETY: the block is freed only afterwards.
    unsafe impl Allocator for OneBlock {
        fn allocate(&self, _: usize) -> cuhandle::Result<u64> {
            Ok(self.0)
        }

        unsafe fn free(&self, address: u64, size: usize) {
            assert_eq!((address, size, capture_mode()), (self.0, SIZE, CAPTURE_RELAXED));
            self.1.lock().unwrap().take().expect("the block is freed once")();
        }
    }

    let (address, witness) = (cu_get!(cuMemAlloc_v2(_, SIZE)), Witness::default());
    let allocator = OneBlock(address, Mutex::new(Some(Box::new(witness.promise()))));
    let location = Location::new(0, true, false).unwrap();
    let resource = MemoryResourceHandle::custom(&scene.context, location, allocator).unwrap();
    let buffer = resource.alloc(Some(&scene.stream), SIZE).unwrap();
    Subject::buffer(buffer).witnessed_by(witness).afterwards(move || cu!(cuMemFree_v2(address)))
}
