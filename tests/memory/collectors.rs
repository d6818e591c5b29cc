//! Collectors run before a call fails for lack of memory.

use std::ffi::c_void;

use crate::support::*;

#[derive(Default)]
struct Garbage {
    buffer: Mutex<Option<DevicePtrHandle>>,
    requests: Mutex<Vec<(i32, usize)>>,
}

unsafe extern "C" fn collect(user: *mut c_void, device: i32, size: usize) {
    // SAFETY: the test passes its `Garbage`, which outlives the collector.
    let garbage = unsafe { &*user.cast::<Garbage>() };
    garbage.requests.lock().unwrap().push((device, size));
    garbage.buffer.lock().unwrap().take();
}

#[test]
fn a_collector_runs_once_when_nothing_else_helps_and_for_as_long_as_its_owner_lives() {
    const SIZE: usize = 700 * MIB;
    with_heap(|| {
        let ([stream, other], garbage) = (streams(), Garbage::default());
        set_memory_limit(0, 1000 * MIB as u64).unwrap();
        let user = (&raw const garbage).cast_mut().cast();
        let owner = c_get!(cuh_memory_add_collector(null(), Some(collect), user, null(), _));
        let requests = || std::mem::take(&mut *garbage.requests.lock().unwrap());

        drop(alloc(&stream, SIZE));
        *garbage.buffer.lock().unwrap() = Some(alloc(&other, SIZE));
        assert_eq!(requests(), [], "idle memory sufficed");
        let _kept = alloc(&stream, SIZE);
        assert_eq!(requests(), [(0, SIZE)]);
        assert_out_of_memory(DevicePtrHandle::alloc(&stream, SIZE + 1));
        assert_eq!(requests(), [(0, SIZE + 1)]);

        c!(cuh_release(owner.cast()));
        flush();
        assert_out_of_memory(DevicePtrHandle::alloc(&stream, SIZE));
        assert_eq!(requests(), []);
    });
}

#[test]
fn a_collector_is_not_called_for_its_own_failure_nor_once_its_host_is_detached() {
    with_heap(|| {
        let ([stream], host, runs) = (streams(), HostHandle::new().unwrap(), Arc::new(AtomicUsize::new(0)));
        set_memory_limit(0, 0).unwrap();
        let (counted, own) = (runs.clone(), stream.clone());
        let collect = move |_, _| {
            counted.fetch_add(1, SeqCst);
            assert_out_of_memory(DevicePtrHandle::alloc(&own, MIB));
        };
        let _owner = add_collector(Some(&host), collect).unwrap();
        assert_out_of_memory(DevicePtrHandle::alloc(&stream, MIB));
        assert_eq!(runs.load(SeqCst), 1);
        host.detach(None).unwrap();
        assert_out_of_memory(DevicePtrHandle::alloc(&stream, MIB));
        assert_eq!(runs.load(SeqCst), 1);
    });
}

#[test]
fn a_collector_that_panics_does_not_stop_the_next() {
    with_heap(|| {
        let [stream] = streams();
        set_memory_limit(0, 300 * MIB as u64).unwrap();
        let garbage = Mutex::new(Some(alloc(&stream, 200 * MIB)));
        let _first = add_collector(None, |_, _| panic!("on purpose")).unwrap();
        let _second = add_collector(None, move |_, _| drop(garbage.lock().unwrap().take())).unwrap();
        alloc(&stream, 200 * MIB);
        log::expect("a collector panicked");
    });
}
