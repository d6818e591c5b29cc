//! What one process exports, another uses.

use std::os::fd::AsRawFd;

use cuhandle::{AnyHandle, Deferral, DevicePtrHandle, EventFlags, EventHandle, PoolHandle};

use crate::common::*;
use crate::peer::*;
use crate::support::*;

fn assert_exporter_sees_7(exporter: &mut Exporter) {
    assert_full_of(&exporter.stream, exporter.latest::<DevicePtrHandle>().address(), SIZE, 7);
}

#[test]
fn a_pools_buffer_is_shared_both_ways() {
    Process::new().run_each(["device", "pinned", "cached"], |variety| {
        let (peer, stream) = (Peer::start(), new_stream(&primary()));
        let pool = peer.export(match variety {
            "pinned" => |exporter| exporter.pool_with(|options| options.pinned_host = true),
            "cached" => |exporter| exporter.pool_with(|options| options.cached = true),
            _ => Exporter::pool,
        });
        let buffer = peer.export(Exporter::buffer).buffer(&pool.pool(), &stream);
        drop(pool);
        assert_eq!(
            (buffer.size(), buffer.location().unwrap().is_host_accessible()),
            (SIZE, variety == "pinned")
        );
        assert_full_of(&stream, buffer.address(), SIZE, FILLING);
        buffer.fill(0, SIZE, 7, &stream).unwrap();
        stream.synchronize().unwrap();
        peer.run(assert_exporter_sees_7);

        let address = buffer.address();
        drop(buffer);
        flush();
        assert!(!is_mapped(address));
    });
}

#[test]
fn physical_memory_is_shared_both_ways_and_outlives_its_exporter() {
    isolated(|| {
        let (peer, stream) = (Peer::start(), new_stream(&primary()));
        let memory = [peer.export(Exporter::memory).memory(), peer.export(Exporter::memory).memory()];
        let buffer = DevicePtrHandle::from_physical_memory(&memory, &stream).unwrap();
        assert_full_of(&stream, buffer.address(), 4 * granule(), FILLING);
        buffer.fill(2 * granule(), SIZE, 7, &stream).unwrap();
        stream.synchronize().unwrap();
        peer.run(assert_exporter_sees_7);
        drop((peer, memory));
        assert_full_of(&stream, buffer.grow(5 * granule()).unwrap().address(), 2 * granule(), FILLING);
    });
}

#[test]
fn importing_ones_own_memory_gives_an_alias() {
    isolated(|| {
        let mut exporter = Exporter::new();
        let alias =
            DevicePtrHandle::from_physical_memory(&[exporter.memory().memory()], &exporter.stream).unwrap();
        alias.fill(0, SIZE, 7, &exporter.stream).unwrap();
        assert_exporter_sees_7(&mut exporter);

        let pool = exporter.pool().pool();
        let alias = exporter.buffer().buffer(&pool, &exporter.stream);
        alias.fill(0, SIZE, 7, &exporter.stream).unwrap();
        assert_exporter_sees_7(&mut exporter);
        drop(alias);
        flush();
    });
}

#[test]
fn an_event_orders_work_across_processes() {
    isolated(|| {
        let (peer, stream) = (Peer::start(), new_stream(&primary()));
        let event = peer.export(Exporter::event).event();
        let buffer =
            DevicePtrHandle::from_physical_memory(&[peer.export(Exporter::memory).memory()], &stream)
                .unwrap();
        peer.run(|exporter| {
            exporter.gate = Some(Gate::close(&exporter.stream));
            exporter.latest::<DevicePtrHandle>().fill(0, SIZE, 7, &exporter.stream).unwrap();
            exporter.latest::<EventHandle>().record(&exporter.stream).unwrap();
        });
        stream.wait_event(&event).unwrap();
        assert!(!event.query().unwrap() && !stream.query().unwrap());
        peer.run(|exporter| exporter.gate = None);
        assert_full_of(&stream, buffer.address(), SIZE, 7);

        let gate = Gate::close(&stream);
        event.record(&stream).unwrap();
        peer.run(|exporter| assert!(!exporter.latest::<EventHandle>().query().unwrap()));
        gate.open();
        peer.run(|exporter| exporter.latest::<EventHandle>().synchronize().unwrap());
    });
}

#[test]
fn an_events_flags_are_known_unless_other_code_created_it() {
    isolated(|| {
        let (peer, context, shared) =
            (Peer::start(), primary(), EventFlags::INTERPROCESS | EventFlags::DISABLE_TIMING);
        assert_eq!(peer.export(Exporter::event).event().flags(), Some(shared));
        let created = EventHandle::create(&context, EventFlags::BLOCKING_SYNC).unwrap();
        assert_eq!(created.flags(), Some(EventFlags::BLOCKING_SYNC));

        let raw = with_current(&context, || cu_get!(cuEventCreate(_, shared.bits())));
        // SAFETY: it was just made there.
        let adopted = unsafe { EventHandle::adopt(&context, raw) }.unwrap();
        assert_eq!(adopted.flags(), None);
        adopted.export().unwrap();
    });
}

/// One export of each kind.
struct Exports([Export; 4]);

impl Exports {
    fn of(peer: &Peer) -> Exports {
        Exports(
            [Exporter::pool, Exporter::buffer, Exporter::event, Exporter::memory]
                .map(|step| peer.export(step)),
        )
    }

    fn import(&self, stream: &cuhandle::StreamHandle) -> [AnyHandle; 4] {
        let [pool, buffer, event, memory] = &self.0;
        let pool = pool.pool();
        [buffer.buffer(&pool, stream).into(), pool.into(), event.event().into(), memory.memory().into()]
    }
}

#[track_caller]
fn assert_usable([buffer, _, event, memory]: &[AnyHandle; 4], stream: &cuhandle::StreamHandle) {
    let mapped =
        DevicePtrHandle::from_physical_memory(&[memory.clone().try_into().unwrap()], stream).unwrap();
    for buffer in [buffer.clone().try_into().unwrap(), mapped] {
        assert_full_of(stream, buffer.address(), SIZE, FILLING);
    }
    cu!(cuEventQuery(EventHandle::try_from(event.clone()).unwrap().raw().unwrap()));
}

#[test]
fn importing_twice_gives_one_resource() {
    isolated(|| {
        let (peer, stream) = (Peer::start(), new_stream(&primary()));
        let exports = Exports::of(&peer);
        let (first, second) = (exports.import(&stream), exports.import(&new_stream(&primary())));
        assert_eq!(first, second);
        let exported_again = Exports([
            peer.export(|exporter| exporter.latest::<PoolHandle>().export().unwrap().into()),
            peer.export(|exporter| {
                DevicePtrHandle::try_from(exporter.kept[1].clone()).unwrap().export().unwrap().into()
            }),
            peer.export(|exporter| exporter.latest::<EventHandle>().export().unwrap().into()),
            peer.export(|exporter| {
                exporter.latest::<DevicePtrHandle>().mappings().unwrap()[0]
                    .physical_memory()
                    .export()
                    .unwrap()
                    .into()
            }),
        ]);
        assert_eq!(exported_again.import(&stream), first);
        drop(first);
        flush();
        assert_usable(&second, &stream);

        let elsewhere = EventHandle::import(&second_context(), &exports.0[2].descriptor).unwrap();
        assert!(*elsewhere.as_ref() != second[2] && elsewhere.query().unwrap());
    });
}

#[test]
fn an_import_during_a_pending_release_is_live_afterwards() {
    Process::new().run_each(["queued work", "deferral"], |obstacle| {
        let (peer, stream, busy) = (Peer::start(), new_stream(&primary()), new_stream(&primary()));
        let exports = Exports::of(&peer);
        let first = exports.import(&busy);
        let obstacle: Box<dyn std::any::Any> = match obstacle {
            "deferral" => Box::new(Deferral::begin().unwrap()),
            _ => Box::new(Gate::close(&busy)),
        };
        drop(first);
        let second = exports.import(&stream);
        drop(obstacle);
        flush();
        assert_usable(&second, &stream);
    });
}

#[test]
fn imports_that_race_the_last_release_are_live() {
    isolated(|| {
        let peer = Peer::start();
        let exports = Exports::of(&peer);
        std::thread::scope(|scope| {
            for thread in 0..4 {
                let exports = &exports;
                scope.spawn(move || {
                    let stream = new_stream(&primary());
                    for round in 0..25 {
                        assert_usable(&exports.import(&stream), &stream);
                        if round % 4 == thread {
                            flush();
                        }
                    }
                });
            }
        });
    });
}

#[test]
fn exports_and_imports_spoil_no_capture() {
    isolated(|| {
        let (peer, stream, captured) = (Peer::start(), new_stream(&primary()), new_stream(&primary()));
        let (exports, mut own) = (Exports::of(&peer), Exporter::new());
        let imports = during_raw_capture(captured.raw().unwrap(), CAPTURE_GLOBAL, || {
            drop((own.pool(), own.buffer(), own.event(), own.memory(), exports.import(&stream)));
            flush();
            exports.import(&stream)
        });
        assert!(current_context().is_null());
        assert_usable(&imports, &stream);
    });
}

#[test]
fn file_descriptors_close_on_exec() {
    isolated(|| {
        let mut exporter = Exporter::new();
        for export in [exporter.pool(), exporter.memory()] {
            // SAFETY: it is open.
            assert_eq!(unsafe { libc::fcntl(export.fd().as_raw_fd(), libc::F_GETFD) }, libc::FD_CLOEXEC);
        }
    });
}

#[test]
fn an_exported_block_goes_back_to_the_driver_and_not_to_the_cache() {
    Process::new().without_env("CUHANDLE_CACHE").run(|| {
        let mut exporter = Exporter::new();
        exporter.pool_with(|options| options.cached = true);
        let pool: PoolHandle = exporter.latest();
        DevicePtrHandle::alloc_from_pool(&pool, &exporter.stream, SIZE).unwrap().export().unwrap();
        flush();
        exporter.stream.synchronize().unwrap();
        assert_eq!(pool_bytes_in_use(pool.raw()), 0);
    });
}
