//! Safe Rust cannot make the driver use what is gone, and older or stricter drivers accept our calls.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use cuhandle::*;

use crate::common::*;

#[test]
fn a_false_claim_of_order_unmaps_nothing_under_queued_work() {
    tidy(|| {
        let (old, new) = (new_stream(&primary()), new_stream(&primary()));
        let (buffer, gate) =
            (DevicePtrHandle::alloc_virtual(&old, 4096, 0, &Default::default()).unwrap(), Gate::close(&old));
        buffer.fill(0, 4096, 7, &old).unwrap();
        buffer.set_deallocation_stream(&new, Handover::AlreadyOrdered).unwrap();
        drop(buffer);
        assert_eq!(cuhandle::flush(Some(Duration::from_millis(50))).unwrap_err().status(), Status::TIMEOUT);
        gate.open();
        old.synchronize().unwrap();
    });
}

#[test]
fn a_context_that_is_being_destroyed_gets_no_new_handle() {
    isolated(|| {
        let owned = ContextHandle::create(0, ContextFlags::empty()).unwrap();
        ContextHandle::set_current(Some(&owned)).unwrap();
        let deferral = Deferral::begin().unwrap();
        drop(owned);
        assert_eq!(ContextHandle::current().unwrap_err().status(), Status::CONTEXT_LOST);
        assert_eq!(ContextHandle::set_current(None).unwrap(), None);
        drop(deferral);
    });
}

#[test]
fn one_copy_by_the_driver_never_goes_from_a_device_into_the_host() {
    tidy(|| {
        let (context, mut on_host) = (primary(), PhysicalMemoryOptions::default());
        on_host.pinned_host = true;
        let parts = [Default::default(), Default::default(), on_host]
            .map(|options| PhysicalMemoryHandle::create(0, 1, &options).unwrap());
        let (stream, step) = (new_stream(&context), parts[0].size());
        let mixed = DevicePtrHandle::from_physical_memory(&parts, &stream).unwrap();
        let plain = DevicePtrHandle::alloc(&stream, 1024).unwrap();
        let array = ArrayHandle::create(&context, &ArrayShape::new([1024, 0, 0], ArrayFormat::U8)).unwrap();
        for (at, status) in [(step - 512, None), (2 * step - 512, Some(Status::INVALID_ARGUMENT))] {
            assert_eq!(NodeWork::copy(&plain, 0, &mixed, at, 1024).err().map(|error| error.status()), status);
            let copied = array.copy_from_buffer(&Default::default(), &mixed, at, &stream);
            assert_eq!(copied.err().map(|error| error.status()), status);
        }
        stream.synchronize().unwrap();
    });
}

#[test]
fn a_cycle_of_graphs_is_refused_while_one_is_in_use() {
    tidy(|| {
        let [inner, outer] = [(); 2].map(|()| GraphHandle::create(&primary()).unwrap());
        outer.attach(&[inner.as_ref()]).unwrap();
        let is_over = AtomicBool::new(false);
        let accepted = std::thread::scope(|scope| {
            scope.spawn(|| std::iter::repeat_with(|| outer.nodes()).find(|_| is_over.load(SeqCst)));
            let accepted = (0..2000).any(|_| inner.attach(&[outer.as_ref()]).is_ok());
            is_over.store(true, SeqCst);
            accepted
        });
        assert!(!accepted);
    });
}

#[test]
fn a_logger_that_makes_the_library_log_is_not_entered_again() {
    static IS_INSIDE: AtomicBool = AtomicBool::new(false);
    static HAS_LOGGED: AtomicBool = AtomicBool::new(false);
    fn provoke() {
        drop(OwnerHandle::new(None, || std::panic::resume_unwind(Box::new(()))));
    }
    struct Logger;
    impl ::log::Log for Logger {
        fn enabled(&self, _: &::log::Metadata<'_>) -> bool {
            true
        }
        fn log(&self, _: &::log::Record<'_>) {
            if IS_INSIDE.swap(true, SeqCst) {
                std::process::abort();
            }
            provoke();
            HAS_LOGGED.store(IS_INSIDE.swap(false, SeqCst), SeqCst);
        }
        fn flush(&self) {}
    }
    Process::new().allow_on_stderr("panicked").run_unchecked(|| {
        ::log::set_logger(&Logger).unwrap();
        ::log::set_max_level(::log::LevelFilter::Error);
        provoke();
        assert!(HAS_LOGGED.load(SeqCst));
    });
}

#[test]
fn ptx_may_begin_with_a_byte_order_mark() {
    tidy(|| {
        let marked = format!("\u{feff}{}", kernels::PTX);
        // SAFETY: it is PTX.
        unsafe { LibraryHandle::load(marked.as_bytes()) }.unwrap().kernel(c"nop").unwrap();
    });
}

#[test]
fn what_only_the_drivers_documentation_forbids_is_avoided() {
    Process::new().simulator_only().env("CUHSIM_STRICT", "1").run(|| {
        let (context, mut bytes) = (primary(), [0; 16]);
        let (stream, graph) = (new_stream(&context), GraphHandle::create(&context).unwrap());
        let pooled = DevicePtrHandle::alloc_from_pool(&new_pool(), &stream, 16).unwrap();
        let managed = [(); 2].map(|()| DevicePtrHandle::alloc_managed(&context, None, 16).unwrap());
        pooled.write(0, &[5; 16], &stream).unwrap();
        managed[0].copy_from(0, &pooled, 0, 16, &stream).unwrap();
        graph.add(&[], &NodeWork::copy(&managed[1], 0, &managed[0], 0, 16).unwrap()).unwrap();
        graph.instantiate(0).unwrap().launch(&stream).unwrap();
        managed[1].read(0, &mut bytes, &stream).unwrap();
        assert_eq!(bytes, [5; 16]);
    });
}

#[test]
fn a_green_contexts_stream_can_be_borrowed_on_cuda_12_5() {
    Process::new().simulator_only().env("CUHSIM_DRIVER_VERSION", "12050").run(|| {
        let stream = new_stream(&ContextHandle::create_green(0, 8, 0).unwrap());
        // SAFETY: the stream outlives the handle.
        assert_eq!(unsafe { StreamHandle::borrow(stream.raw().unwrap(), None) }.unwrap(), stream);
    });
}

#[test]
fn a_pools_limit_is_refused_clearly_on_cuda_12_0() {
    Process::new().simulator_only().env("CUHSIM_DRIVER_VERSION", "12000").run(|| {
        let mut options = PoolOptions::default();
        options.max_size = 64 << 20;
        assert_eq!(PoolHandle::create(0, &options).unwrap_err().status(), Status::UNSUPPORTED);
    });
}
