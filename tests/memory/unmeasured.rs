//! Running out waits for released memory whose size only the driver knows.

use crate::support::*;

const ROOM: usize = 1000 * MIB;
const SIZE: usize = 700 * MIB;

fn large_shape() -> ArrayShape {
    ArrayShape::new([16384, SIZE / 16384 / 4, 0], ArrayFormat::F32)
}

fn large_array() -> ArrayHandle {
    ArrayHandle::create(&primary(), &large_shape()).unwrap()
}

/// The work on `busy` delays the free in two ways: through the stream's hold, or because the free stalls.
fn let_go_of(handle: AnyHandle, busy: &StreamHandle, is_held: bool) {
    if is_held {
        busy.hold(handle).unwrap();
    }
}

#[test]
fn a_released_array_makes_room_for_a_buffer_or_another_array() {
    let mipmap = || MipmappedArrayHandle::create(&primary(), &large_shape(), 1).unwrap();
    let kinds: [&dyn Fn() -> AnyHandle; 2] = [&|| large_array().into(), &|| mipmap().into()];
    for is_confined in [false, true] {
        alone(reusing(), || {
            let ([home, busy], _ballast) = (streams(), Ballast::leaving(ROOM));
            confine_stalling_frees(is_confined).unwrap();
            let needs: [&dyn Fn() -> AnyHandle; 2] = [&|| alloc(&home, SIZE).into(), kinds[0]];
            for (make, need) in kinds.into_iter().flat_map(|make| needs.map(|need| (make, need))) {
                for is_held in [false, true] {
                    let (array, gate) = (make(), Gate::close(&busy));
                    let_go_of(array, &busy, is_held);
                    drop(assert_waits_for(gate, need));
                }
            }
        });
    }
}

/// The simulator gives these no memory, so the request still fails.
#[test]
fn released_code_and_contexts_have_gone_before_an_allocation_fails() {
    // SAFETY: it is PTX.
    let module = || unsafe { ModuleHandle::load(&primary(), kernels::PTX.as_bytes()) }.unwrap();
    let kinds: [(&str, &dyn Fn() -> AnyHandle); 3] = [
        ("cuModuleUnload", &|| module().into()),
        ("cuLibraryUnload", &|| kernels::library().into()),
        ("cuCtxDestroy", &|| ContextHandle::create(0, ContextFlags::empty()).unwrap().into()),
    ];
    on_simulator(|| {
        let ([home, busy], _ballast) = (streams(), Ballast::leaving(SIZE / 2));
        for (free, make) in kinds {
            for is_held in [false, true] {
                let (resource, gate, before) = (make(), Gate::close(&busy), sim::call_count(Some(free)));
                let_go_of(resource, &busy, is_held);
                assert_out_of_memory(assert_waits_for(gate, || DevicePtrHandle::alloc(&home, SIZE)));
                assert_eq!(sim::call_count(Some(free)), before + 1, "{free}");
            }
        }
    });
}

/// With no end to its patience, an allocation in `body` returns only if it does not wait for a closed gate.
fn with_endless_patience(body: impl FnOnce()) {
    on_simulator(|| {
        set_memory_patience(Duration::MAX);
        body();
    });
}

#[test]
fn an_array_that_cannot_help_is_not_waited_for() {
    with_endless_patience(|| {
        let [home, busy] = streams();
        let (_live, _ballast) = (alloc(&home, SIZE), Ballast::leaving(ROOM));
        let elsewhere = ArrayHandle::create(&ContextHandle::primary(1).unwrap(), &large_shape()).unwrap();
        let (array, _never) = (large_array(), Gate::close(&busy));
        [elsewhere, array.clone()].into_iter().for_each(|held| busy.hold(held).unwrap());
        assert_out_of_memory(DevicePtrHandle::alloc(&home, SIZE));

        drop(array);
        assert_out_of_memory(DevicePtrHandle::alloc(&home, device_total_memory(0).unwrap() - SIZE / 2));
        set_memory_limit(0, ROOM as u64).unwrap();
        assert_out_of_memory(DevicePtrHandle::alloc(&home, SIZE));
    });
}

#[test]
fn memory_without_a_fence_and_garbage_are_taken_first() {
    with_endless_patience(|| {
        let ([needy], _ballast) = (streams(), Ballast::leaving(ROOM));
        let elsewhere = new_stream(&ContextHandle::primary(1).unwrap());
        let _never = Gate::close(&elsewhere);
        elsewhere.hold(kernels::library()).unwrap();

        let user = User::new(Way::ByAddress);
        // A steady loop soon stops fencing.
        (0..300).for_each(|_| drop(user.alloc(SIZE)));
        drop(user);
        let garbage = Mutex::new(Some(alloc(&needy, SIZE)));

        let _collector = add_collector(None, move |_, _| drop(garbage.lock().unwrap().take())).unwrap();
        alloc(&needy, SIZE);
    });
}

#[test]
fn an_array_that_is_leaked_is_not_waited_for() {
    reusing().simulator_only().run_unchecked(|| {
        log::collect();
        set_memory_patience(Duration::MAX);
        let ([home], array) = (streams(), large_array());
        let free = memory_statistics(0).unwrap().free as usize;
        sim::fail_anywhere(Some("cuCtxSetCurrent"), 0, sim::FOREVER, 999);
        drop(array);
        flush();
        sim::clear_faults();
        log::expect("is leaked");
        assert_out_of_memory(DevicePtrHandle::alloc(&home, free + SIZE / 2));
    });
}
