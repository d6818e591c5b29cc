//! Virtual memory, and what is shared with other processes.

#[cfg(not(windows))]
#[path = "../../sharing/peer.rs"]
pub mod peer;

use cuhandle::{
    DevicePtrHandle, EventFlags, EventHandle, MappingHandle, PhysicalMemoryHandle, ReservationHandle,
};
#[cfg(not(windows))]
use peer::{Exporter, Peer};

use super::{Row, Scene, Subject};
use crate::common::*;
use crate::support::*;

const SIZE: usize = 4096;

/// It ends when this process does.
#[cfg(not(windows))]
static PEER: std::sync::LazyLock<Peer> = std::sync::LazyLock::new(Peer::start);

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("physical memory", |_| Subject::new(physical())),
        Row::new("reservation", |_| Subject::new(reservation())),
        Row::new("mapping", mapping),
        Row::on_every_stream("virtual buffer", |scene| known_to_driver(growable(scene))),
        Row::new("grown buffer", |scene| {
            let buffer = growable(scene);
            let mapped = buffer.mappings().unwrap()[0].size();
            known_to_driver(buffer.grow(mapped + SIZE).unwrap().view(mapped, SIZE).unwrap())
        }),
        #[cfg(not(windows))]
        Row::new("exported buffer", exported_buffer),
        Row::new("exported event", |scene| {
            let event =
                EventHandle::create(&scene.context, EventFlags::INTERPROCESS | EventFlags::DISABLE_TIMING)
                    .unwrap();
            event.export().unwrap();
            Subject::new(event)
        }),
        #[cfg(not(windows))]
        Row::new("imported pool", |_| Subject::new(PEER.export(Exporter::pool).pool())),
        #[cfg(not(windows))]
        Row::new("imported buffer", |scene| {
            let pool = PEER.export(Exporter::pool).pool();
            known_to_driver(PEER.export(Exporter::buffer).buffer(&pool, &scene.stream))
        }),
        #[cfg(not(windows))]
        Row::new("imported event", |_| Subject::new(PEER.export(Exporter::event).event())),
        #[cfg(not(windows))]
        Row::new("imported physical memory", |_| Subject::new(PEER.export(Exporter::memory).memory())),
    ]
}

fn physical() -> PhysicalMemoryHandle {
    PhysicalMemoryHandle::create(0, SIZE, &Default::default()).unwrap()
}

fn reservation() -> ReservationHandle {
    ReservationHandle::create(SIZE, 0, 0).unwrap()
}

fn growable(scene: &Scene) -> DevicePtrHandle {
    DevicePtrHandle::alloc_virtual(&scene.stream, SIZE, 0, &Default::default()).unwrap()
}

fn mapping(_: &Scene) -> Subject {
    let mapping = MappingHandle::create(&reservation(), 0, &physical()).unwrap();
    let address = mapping.address();
    Subject::new(mapping).gone_when(move || !driver_knows(address)).used_by(
        |mapping: MappingHandle, stream| {
            let raw = stream.raw().unwrap();
            cu!(cuMemsetD8Async(mapping.address(), Subject::FILLING, SIZE, raw));
            stream.hold(mapping).unwrap();
        },
    )
}

#[cfg(not(windows))]
fn exported_buffer(scene: &Scene) -> Subject {
    let pool =
        pool_with(|options| (options.shareable, options.cached, options.max_size) = (true, true, 64 << 20));
    let buffer = DevicePtrHandle::alloc_from_pool(&pool, &scene.stream, SIZE).unwrap();
    pool.export().and_then(|_| buffer.export()).unwrap();
    Subject::buffer(buffer)
}

fn known_to_driver(buffer: DevicePtrHandle) -> Subject {
    let address = buffer.address();
    Subject::buffer(buffer).gone_when(move || !driver_knows(address))
}
