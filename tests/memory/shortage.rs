//! Running out is honest.

use cuhandle::dlpack::{self, DLDataType, DLManagedTensorVersioned, Layout};

use crate::support::*;

fn assert_freed_memory_is_waited_for() {
    let needy = User::new(Way::Created);
    for way in WAYS {
        eprintln!("{way:?}");
        let user = User::new(way);
        let (_kept, freed) = (needy.alloc(600 * MIB), user.alloc(600 * MIB));
        let gate = Gate::close_raw(user.raw);
        touch(freed.address, 1, user.raw);
        drop(freed);
        assert_waits_for(gate, || needy.alloc(1200 * MIB));
    }
}

#[test]
fn memory_that_is_freed_behind_any_kind_of_streams_work_is_waited_for() {
    with_heap(|| with_room(2000 * MIB, assert_freed_memory_is_waited_for));
    // Not under a limit, which stops counting a segment once its free is queued.
    let small_device = reusing().simulator_only().env("CUHSIM_DEVICE_MEMORY", (2000 * MIB).to_string());
    if is_simulator() {
        alone(small_device.env("CUHSIM_WITHOUT_VIRTUAL_MEMORY", "0"), assert_freed_memory_is_waited_for);
    }
}

#[test]
fn what_a_destroyed_stream_left_without_a_fence_comes_back() {
    with_either_heap(|| {
        with_room(1000 * MIB, || {
            let user = User::new(Way::ByAddress);
            // A steady loop soon stops fencing.
            (0..300).for_each(|_| drop(user.alloc(700 * MIB)));
            let gate = Gate::close_raw(user.raw);
            user.cycle(700 * MIB, 1);
            drop(user);
            let needy = User::new(Way::Created);
            assert_waits_for(gate, || needy.alloc(700 * MIB));
        });
    });
}

#[test]
fn idle_memory_goes_from_any_heap_or_pool_to_any_kind_of_buffer() {
    const SIZE: usize = 1200 * MIB;
    with_either_heap(|| {
        let ([old, new], cached, plain) =
            (streams(), [(); 2].map(|()| cached_pool()), [(); 2].map(|()| new_pool()));
        let allocate = |source, side: usize| {
            let stream = [&old, &new][side];
            match source {
                "heap" => DevicePtrHandle::alloc(stream, SIZE),
                "cached pool" => DevicePtrHandle::alloc_from_pool(&cached[side], stream, SIZE),
                "pool" => DevicePtrHandle::alloc_from_pool(&plain[side], stream, SIZE),
                "synchronous" => DevicePtrHandle::alloc_sync(&primary(), Some(stream), SIZE),
                _ => DevicePtrHandle::alloc_virtual(stream, SIZE, SIZE, &PhysicalMemoryOptions::default()),
            }
        };
        let mut sources = vec!["heap", "cached pool", "pool", "synchronous"];
        sources.extend(virtual_memory_granularity(0, &PhysicalMemoryOptions::default()).map(|_| "virtual"));
        with_room(2000 * MIB, || {
            for (from, to) in sources.iter().flat_map(|from| sources.iter().map(move |to| (*from, *to))) {
                for (source, side) in [(from, 0), (to, 1)] {
                    let buffer =
                        allocate(source, side).unwrap_or_else(|error| panic!("{from} to {to}: {error}"));
                    buffer.fill(0, 256, 1, [&old, &new][side]).unwrap();
                }
            }
        });
    });
}

#[test]
fn other_calls_that_need_device_memory_take_the_heaps_idle_memory() {
    const OUT_OF_MEMORY: i32 = 2;
    on_simulator(|| {
        let [stream] = streams();
        stream.begin_capture(CaptureMode::Global).unwrap();
        let graph = stream.end_capture().unwrap();
        let (executable, shape) =
            (graph.instantiate(0).unwrap(), ArrayShape::new([64, 64, 0], ArrayFormat::U8));
        let calls: [(&str, &dyn Fn() -> Result<()>); 5] = [
            ("cuMemPoolCreate", &|| PoolHandle::create(0, &PoolOptions::default()).map(drop)),
            ("cuGraphInstantiateWithFlags", &|| graph.instantiate(0).map(drop)),
            ("cuGraphLaunch", &|| executable.launch(&stream)),
            ("cuArray3DCreate", &|| ArrayHandle::create(&primary(), &shape).map(drop)),
            ("cuMipmappedArrayCreate", &|| MipmappedArrayHandle::create(&primary(), &shape, 2).map(drop)),
        ];
        for (name, call) in calls {
            // The heap waits out the last case's release. Unlike a real shortage, a single failure would not.
            flush();
            let meter = Meter::start();
            drop(alloc(&stream, 256 * MIB));
            sim::fail_next(name, OUT_OF_MEMORY);
            call().unwrap_or_else(|error| panic!("{name}: {error}"));
            assert_eq!(sim::clear_faults(), 1, "{name}");
            meter.assert_about(0, name);
        }
    });
}

#[test]
fn free_pages_move_out_of_a_fragmented_range() {
    with_heap(|| {
        let user = User::new(Way::Created);
        with_room(1100 * MIB, || {
            let mut buffers = Vec::from_iter((0..32).map(|_| user.alloc(32 * MIB)));
            let ends = |address: u64| [address, address + 32 * MIB as u64 - 256];
            for (buffer, tag) in buffers.iter().zip(0..) {
                ends(buffer.address).into_iter().for_each(|address| touch(address, tag, user.raw));
            }
            let mut is_kept = [true, false].into_iter().cycle();
            buffers.retain(|_| is_kept.next().unwrap());
            let large = user.alloc(480 * MIB);
            (0..480).for_each(|mib| touch(large.address + mib * MIB as u64, 99, user.raw));
            for (buffer, tag) in buffers.iter().zip((0..).step_by(2)) {
                assert_eq!(ends(buffer.address).map(first_byte), [tag; 2]);
            }
        });
    });
}

#[test]
fn a_retry_waits_only_for_what_helps() {
    with_either_heap(|| {
        set_memory_patience(Duration::MAX);
        with_room(1000 * MIB, || {
            let [home, soon] = streams();
            let (unrelated, large) = (alloc(&home, 512), alloc(&home, 700 * MIB));
            let gate = Gate::close(&soon);
            large.record_use(&soon).unwrap();
            give_the_background_a_chance();
            let [slow] = streams();
            let _never = Gate::close(&slow);
            unrelated.record_use(&slow).unwrap();
            drop((unrelated, large));
            let _large = assert_waits_for(gate, || alloc(&home, 700 * MIB));
            // With no end to its patience, this returns only if it does not wait.
            assert_out_of_memory(DevicePtrHandle::alloc(&home, 700 * MIB));
        });
    });
}

#[test]
fn a_buffer_that_only_a_streams_hold_keeps_is_waited_for() {
    with_heap(|| {
        with_room(1000 * MIB, || {
            let [home, other] = streams();
            let gate = Gate::close(&other);
            other.hold(alloc(&home, 700 * MIB).view(0, 1).unwrap()).unwrap();
            assert_waits_for(gate, || alloc(&home, 700 * MIB));
        });
    });
}

#[test]
fn patience_runs_out() {
    alone(reusing(), || {
        let [busy, needy] = streams();
        set_memory_limit(0, 1000 * MIB as u64).unwrap();
        let gate = Gate::close(&busy);
        drop(alloc(&busy, 700 * MIB));
        for milliseconds in [0, 20] {
            c!(cuh_memory_set_patience(milliseconds));
            assert_eq!(memory_patience(), Duration::from_millis(milliseconds as u64));
            assert_out_of_memory(DevicePtrHandle::alloc(&needy, 700 * MIB));
        }
        c!(cuh_memory_set_patience(-1));
        assert_waits_for(gate, || alloc(&needy, 700 * MIB));
    });
    reusing().run(|| assert_eq!(memory_patience(), Duration::from_secs(10)));
}

#[test]
fn a_failure_leaves_as_much_memory_free_as_before() {
    with_either_heap(|| {
        let ([stream], pools) = (streams(), [cached_pool(), new_pool()]);
        let (_small, _ballast) = (alloc(&stream, 512), Ballast::leaving(4096 * MIB));
        let meter = Meter::start();
        for size in [4200 * MIB, device_total_memory(0).unwrap() - 64 * MIB, usize::MAX] {
            assert_out_of_memory(DevicePtrHandle::alloc(&stream, size));
            meter.assert_about(0, size);
            for pool in &pools {
                assert_out_of_memory(DevicePtrHandle::alloc_from_pool(pool, &stream, size));
                meter.assert_about(0, (pool, size));
            }
        }
    });
}

#[test]
fn pages_that_were_mapped_for_a_request_that_then_fails_go_back() {
    on_simulator(|| {
        let ([stream], meter) = (streams(), Meter::start());
        for (call, status) in
            [("cuMemCreate", 2), ("cuMemCreate", 999), ("cuMemMap", 999), ("cuMemSetAccess", 999)]
        {
            sim::fail(Some(call), 20, sim::FOREVER, status);
            assert_eq!(DevicePtrHandle::alloc(&stream, 1000 * MIB).unwrap_err().status().code(), status);
            sim::clear_faults();
            assert_eq!((meter.taken(), memory_statistics(0).unwrap().reserved), (0, 0), "{call}");
        }
    });
}

/// Lends the buffer as a tensor, and returns the consumer's call of the deleter.
fn lend(buffer: DevicePtrHandle, consumer: Option<&StreamHandle>) -> impl FnOnce() + use<> {
    let layout = Layout::row_major(DLDataType { code: 1, bits: 8, lanes: 1 }, &[256]).unwrap();
    let tensor =
        dlpack::export::<DLManagedTensorVersioned>(&buffer, &layout, None, consumer).unwrap().as_ptr();
    // SAFETY: it is deleted once.
    move || unsafe { (*tensor).deleter.unwrap()(tensor) }
}

#[test]
fn a_tensor_that_its_consumer_has_deleted_is_waited_for() {
    with_heap(|| {
        with_room(1000 * MIB, || {
            let [home, consumer] = streams();
            for named in [Some(&consumer), None] {
                eprintln!("the consumer is {named:?}");
                let (delete, gate) = (lend(alloc(&home, 700 * MIB), named), Gate::close(&consumer));
                delete();
                assert_waits_for(gate, || alloc(&home, 700 * MIB));
            }
        });
    });
}

#[test]
fn a_release_needs_no_memory() {
    with_heap(|| {
        // With no consumer named, the release has to wait for the whole context.
        let delete = lend(alloc(&new_stream(&primary()), 128 * MIB), None);
        let _ballast = Ballast::leaving_nothing();
        delete();
        settle();
        let usage = memory_usage(0).unwrap();
        assert_eq!((usage.live, usage.awaiting_release), (0, 0));
    });
}

#[test]
fn running_out_during_a_capture_takes_idle_memory_and_spoils_nothing() {
    with_either_heap(|| {
        with_room(1000 * MIB, || {
            for is_its_own in [false, true] {
                let [stream, other] = streams();
                touch(alloc(if is_its_own { &stream } else { &other }, 700 * MIB).address(), 1, raw(&stream));
                cu!(cuStreamSynchronize(raw(&stream)));
                during_raw_capture(raw(&stream), CAPTURE_GLOBAL, || {
                    let buffer = DevicePtrHandle::alloc(&stream, 700 * MIB);
                    let buffer = buffer.unwrap_or_else(|error| panic!("its own: {is_its_own}: {error}"));
                    check_reuse(buffer.address(), buffer.size(), raw(&stream));
                    assert_out_of_memory(DevicePtrHandle::alloc(&stream, 700 * MIB));
                });
                eventually("the graph let go", || memory_statistics(0).unwrap().live == 0);
            }
        });
    });
}
