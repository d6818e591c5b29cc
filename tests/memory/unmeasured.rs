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

/// Both ways in which a release can be left waiting for the work on `busy`.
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

/// With no end to its patience, each allocation returns only if it does not wait.
#[test]
fn an_array_that_cannot_help_is_not_waited_for() {
    on_simulator(|| {
        set_memory_patience(Duration::MAX);
        let ([home, busy], _ballast) = (streams(), Ballast::leaving(ROOM));
        let elsewhere = ArrayHandle::create(&ContextHandle::primary(1).unwrap(), &large_shape()).unwrap();
        let (array, _never) = (large_array(), Gate::close(&busy));
        [elsewhere, array.clone()].into_iter().for_each(|held| busy.hold(held).unwrap());
        assert_out_of_memory(DevicePtrHandle::alloc(&home, SIZE));

        drop(array);
        assert_out_of_memory(DevicePtrHandle::alloc(&home, device_total_memory(0).unwrap() + 1));
        set_memory_limit(0, SIZE as u64 / 2).unwrap();
        assert_out_of_memory(DevicePtrHandle::alloc(&home, SIZE));
    });
}
