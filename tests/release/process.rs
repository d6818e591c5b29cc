//! Loading, unloading, forking and exiting, and the loss of a context. The table has each kind's part in these.

use std::sync::{Mutex, mpsc};
use std::time::Duration;

use cuhandle::ffi::*;
use cuhandle::{DevicePtrHandle, HostHandle, OwnerHandle, PoolHandle, Status};
use libloading::Library;

use crate::common::*;
use crate::support::*;

pub fn open_shared_library() -> Library {
    // SAFETY: it is this project's library.
    unsafe { Library::new(library_file()) }.unwrap()
}

fn thread_count() -> usize {
    platform::thread_names().len()
}

/// Calls an export of a library that was opened at run time, and asserts that it succeeds.
macro_rules! call {
    ($library:ident.$name:ident($($argument:expr),*)) => {{
        // SAFETY: the arguments have the types that the header gives.
        let status = unsafe {
            let function = $library.get::<unsafe extern "C" fn($(call_export!(@infer $argument)),*) -> i32>(
                stringify!($name).as_bytes(),
            );
            function.unwrap()($($argument),*)
        };
        assert_eq!(status, CUH_OK, stringify!($name));
    }};
}
#[cfg(windows)]
pub(crate) use call;

#[test]
fn loading_starts_no_thread_and_loads_no_driver() {
    Process::new().run_unchecked(|| {
        let (threads, library) = (thread_count(), open_shared_library());
        let (mut host, mut devices) = (0usize, 0i32);
        call!(library.cuh_host_create(&raw mut host));
        call!(library.cuh_release(host));
        call!(library.cuh_flush(-1i64));
        assert_eq!((thread_count(), has_loaded_a_driver()), (threads, false));
        call!(library.cuh_device_count(&raw mut devices));
        assert!(has_loaded_a_driver());
    });
}

#[test]
fn releases_go_on_after_dlclose() {
    Process::new().run_unchecked(|| {
        let (library, witness) = (open_shared_library(), Witness::default());
        let (mut context, mut stream, mut owner, mut raw) = (0usize, 0usize, 0usize, std::ptr::null_mut());
        let (destroy, user) = callback(witness.promise());
        call!(library.cuh_context_primary(0i32, &raw mut context));
        call!(library.cuh_stream_create(context, CUH_STREAM_NON_BLOCKING, 0i32, &raw mut stream));
        call!(library.cuh_stream_raw(stream, &raw mut raw));
        call!(library.cuh_owner_create(context, destroy, user, &raw mut owner));
        let gate = Gate::close_raw(raw);
        call!(library.cuh_stream_hold(stream, owner));
        [owner, stream, context].into_iter().for_each(|handle| call!(library.cuh_release(handle)));
        library.close().unwrap();
        assert!(witness.has_seen_none());
        gate.open();
        eventually("the owner is destroyed", || witness.has_seen_all());
    });
}

#[cfg(not(windows))]
#[test]
fn our_threads_block_every_signal_but_faults_and_leave_the_callers_mask_alone() {
    fn own_mask() -> u64 {
        // SAFETY: the set is plain data, and the call only fills it.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut set);
            (1..32)
                .filter(|signal| libc::sigismember(&set, *signal) == 1)
                .map(|signal| 1 << (signal - 1))
                .sum()
        }
    }
    use libc::{SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGSTOP, SIGSYS, SIGTRAP};
    let open = [SIGKILL, SIGSTOP, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS];
    let expected: u64 = (1..32).filter(|signal| !open.contains(signal)).map(|signal| 1 << (signal - 1)).sum();
    static MASKS: Mutex<Vec<(String, u64)>> = Mutex::new(Vec::new());
    unsafe extern "C" fn note_mask(_: *mut std::ffi::c_void, _: i32, _: *const std::ffi::c_char) {
        MASKS.lock().unwrap().push((std::thread::current().name().unwrap().into(), own_mask()));
    }
    isolated(|| {
        let (context, before) = (primary(), own_mask());
        // Each of our threads logs the releases that it completes.
        c!(cuh_log_set_callback(std::ptr::null(), Some(note_mask), std::ptr::null_mut()));
        c!(cuh_log_set_level(CUH_LOG_DEBUG));
        drop(DevicePtrHandle::alloc_pinned(&context, None, 64));
        cuhandle::release_deferred(Witness::default().owner());
        cuhandle::release_deferred(new_stream(&context));
        flush();
        let masks: std::collections::BTreeSet<_> = MASKS.lock().unwrap().drain(..).collect();
        assert_eq!(masks.len(), our_threads().len(), "{masks:?}");
        assert!(masks.iter().all(|(_, mask)| *mask == expected), "{masks:?}");
        assert_eq!(own_mask(), before);
    });
}

#[test]
fn a_fault_on_our_thread_reaches_the_programs_handlers() {
    fn read_forbidden_page() {
        // SAFETY: the page is unreadable, so the read ends the process, as is meant.
        unsafe { platform::forbidden_page().read_volatile() };
    }
    fn overflow_stack() {
        std::hint::black_box(overflow_stack as fn())();
        std::hint::black_box(());
    }
    let faults: [(fn(), _); 2] = [
        (read_forbidden_page, "stack of thread cuh-callbacks:"),
        (overflow_stack, "has overflowed its stack"),
    ];
    for (fault, report) in faults {
        let crash = || {
            cuhandle::release_deferred(OwnerHandle::new(None, fault).unwrap());
            flush();
        };
        Process::new().inspect(crash, |Outcome { status, stderr, .. }| {
            let is_reported = stderr.contains(report) || stderr.contains("Sanitizer");
            assert!(!status.success() && is_reported, "{status}\n{stderr}");
        });
    }
}

#[cfg(not(windows))]
#[test]
fn a_child_forked_while_other_threads_are_inside_the_library_can_release() {
    use cuhandle::{CaptureMode, ContextHandle};
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
    isolated(|| {
        let (context, stop, witness) = (primary(), AtomicBool::new(false), Witness::default());
        let (stream, host) = (new_stream(&context), HostHandle::new().unwrap());
        let mut inherited = Some([
            Reference::new(filled(&stream, 1)),
            Reference::new(DevicePtrHandle::alloc_pinned(&context, None, 64).unwrap()),
            Reference::new(new_stream(&context)),
            Reference::new(host.token_owner(0).unwrap()),
            Reference::new(witness.owner()),
            Reference::new(context.clone()),
        ]);
        // Between them, these take the locks of the cache, the registry, the notes, the queue and a host.
        let chores: [&(dyn Fn() + Sync); 4] = [
            &|| drop(filled(&stream, 2).as_ref().set_label("busy")),
            &|| drop(cuhandle::report(cuhandle::ReportFormat::Text)),
            &|| on_another_thread(|| drop(new_stream(&context))),
            &|| {
                cuhandle::release_deferred(host.token_owner(1).unwrap());
                flush();
                host.poll(&mut [0]).unwrap();
            },
        ];
        std::thread::scope(|scope| {
            let _stop = SetOnDrop(&stop);
            for chore in chores {
                scope.spawn(|| {
                    while !stop.load(SeqCst) {
                        chore();
                    }
                });
            }
            for _ in 0..40 {
                in_forked_child(|| {
                    let [first, rest @ ..] = inherited.take().unwrap();
                    c!(cuh_retain(first.value()));
                    c!(cuh_release_deferred(first.value()));
                    rest.into_iter().chain([first]).for_each(Reference::release_without_looking);
                    let statuses = [
                        DevicePtrHandle::alloc(&stream, 64).map(drop),
                        ContextHandle::primary(0).map(drop),
                        stream.synchronize(),
                        stream.begin_capture(CaptureMode::Global),
                        stream.as_ref().set_label("child"),
                        host.poll(&mut [0]).map(drop),
                        cuhandle::report(cuhandle::ReportFormat::Text).map(drop),
                        cuhandle::flush(None),
                    ];
                    assert!(
                        statuses.iter().all(|call| call.as_ref().unwrap_err().status() == Status::FORKED)
                    );
                    assert!(witness.has_seen_none());
                });
            }
        });
        inherited.unwrap().into_iter().for_each(Reference::release);
        assert!(witness.has_seen_all());
    });
}

#[test]
fn exit_is_not_held_up_by_a_callback_that_never_returns() {
    Process::new().timeout(Duration::from_secs(60)).run_unchecked(|| {
        let (entered, until_entered) = mpsc::channel();
        let stuck = move || {
            entered.send(()).unwrap();
            loop {
                std::thread::park();
            }
        };
        cuhandle::release_deferred(OwnerHandle::new(None, stuck).unwrap());
        until_entered.recv().unwrap();
    });
}

#[test]
fn exit_while_other_threads_release() {
    for _ in 0..3 {
        Process::new().run_unchecked(|| {
            let (context, (started, until_started)) = (primary(), mpsc::channel());
            let batches = (0..4).map(|_| {
                let (home, second) = (new_stream(&context), new_stream(&context));
                let allocate = |index| {
                    let buffer = match index % 8 {
                        0 => DevicePtrHandle::alloc_pinned(&context, Some(&home), 64).unwrap(),
                        _ => filled(&home, 0),
                    };
                    buffer.fill(0, 64, 1, &second).unwrap();
                    buffer
                };
                (0..100).map(allocate).collect::<Vec<_>>()
            });
            for batch in batches.collect::<Vec<_>>() {
                let started = started.clone();
                std::thread::spawn(move || {
                    for buffer in batch {
                        cuhandle::release_deferred(buffer);
                        let _ = started.send(());
                        std::thread::sleep(Duration::from_micros(100));
                    }
                });
            }
            until_started.iter().take(40).for_each(drop);
        });
    }
}

#[test]
fn a_reset_ends_the_old_handles_and_frees_their_pool_memory() {
    isolated(|| {
        let (old, pool) = (primary(), PoolHandle::library(0).unwrap());
        let stream = new_stream(&old);
        let (survivor, cached) = (filled(&stream, 1), filled(&stream, 2));
        drop(cached);
        cu!(cuDevicePrimaryCtxReset_v2(0));

        let refusals =
            [stream.synchronize(), old.synchronize(), DevicePtrHandle::alloc(&stream, 64).map(drop)];
        assert_eq!(refusals.map(|call| call.unwrap_err().status()), [Status::CONTEXT_LOST; 3]);
        assert_ne!(bytes_in_use(&pool), 0);
        drop((survivor, stream));
        flush();
        assert_eq!(bytes_in_use(&pool), 0);

        let new = primary();
        assert_ne!(new, old);
        let stream = new_stream(&new);
        let buffer = filled(&stream, 3);
        assert_eq!(contents(&buffer, &stream), [3; FILLED_SIZE]);
    });
}

#[test]
fn a_fault_ends_holds_but_not_a_host_function_that_is_running() {
    Process::new().run_unchecked(|| {
        log::collect();
        let (context, host) = (primary(), HostHandle::new().unwrap());
        let (busy, faulting) = (new_stream(&context), new_stream(&context));
        let fault = with_current(&context, loaded_fault_kernel);
        let [held, in_use] = [(); 2].map(|()| Witness::default());
        let ((entered, until_entered), (finish, until_finished)) = (mpsc::channel(), mpsc::channel::<()>());
        let state = (in_use.owner(), Mutex::new(until_finished));
        let function = move || {
            let (_keep_alive, until_finished) = &state;
            entered.send(()).unwrap();
            let _ = until_finished.lock().unwrap().recv();
        };
        busy.launch_host_function(function).unwrap();
        busy.hold(held.owner()).unwrap();
        host.notify(&busy, 1).unwrap();
        until_entered.recv().unwrap();

        kernels::launch(&fault, &faulting).unwrap();
        assert!(faulting.synchronize().is_err());
        flush();
        assert!(held.has_seen_all() && has_tokens(&host));
        assert!(in_use.has_seen_none(), "the function was dropped while it ran");
        drop(finish);
        eventually("the function is dropped", || in_use.has_seen_all());
        drop((busy, faulting, fault, host));
        checks::assert_no_live_handle();
        assert_eq!(log::expect("a kernel faulted").len(), 1);
        checks::assert_no_complaint();
    });
}

#[cfg(not(windows))]
#[test]
fn a_child_can_use_the_library_if_its_parent_never_loaded_the_driver() {
    Process::new().run_unchecked(|| {
        let _host = HostHandle::new().unwrap();
        // SAFETY: the child only uses the library, and then ends.
        let child = unsafe { libc::fork() };
        let mut status = -1;
        if child == 0 {
            let works = cuhandle::ContextHandle::primary(0)
                .and_then(|context| DevicePtrHandle::alloc(&new_stream(&context), 16))
                .is_ok();
            // SAFETY: it takes no pointer.
            unsafe { libc::_exit(i32::from(!works)) };
        }
        // SAFETY: the status is a valid place.
        assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
    });
}

#[test]
fn another_copy_of_the_library_refuses_our_handles() {
    Process::new().run_unchecked(|| {
        let (library, mut theirs) = (open_shared_library(), 0usize);
        call!(library.cuh_host_create(&raw mut theirs));
        let ours = c_get!(cuh_host_create(_));
        assert_eq!(theirs >> 32, ours.addr() >> 32, "both have the same slot");
        assert_eq!(try_c!(cuh_retain(std::ptr::without_provenance(theirs))), CUH_ERROR_INVALID_HANDLE);
    });
}

#[test]
fn a_program_can_let_go_of_a_primary_context() {
    Process::new().run_unchecked(|| {
        let is_active = || -> bool { 1i32 == cu_get!(cuDevicePrimaryCtxGetState(0, &mut 0u32, _)) };
        // SAFETY: there is no other thread.
        let let_go = || unsafe { cuhandle::release_primary_context(0) };
        for _ in 0..2 {
            let buffer = DevicePtrHandle::alloc(&new_stream(&primary()), 1 << 20).unwrap();
            assert_eq!(let_go().unwrap_err().status(), Status::INVALID_ARGUMENT);
            assert!(is_active());
            drop(buffer);
            let_go().unwrap();
            assert!(!is_active());
            assert_eq!(cuhandle::cache::statistics(0).unwrap().bytes, 0);
        }
    });
}

#[cfg(not(windows))]
#[test]
fn a_thread_that_is_cancelled_inside_a_call_finishes_that() {
    extern "C" fn cancel_in_a_call(_: *mut std::ffi::c_void) -> *mut std::ffi::c_void {
        extern "C" fn sleep(_: *mut std::ffi::c_void) -> cuh_status {
            // SAFETY: it only marks this thread, and then meets a cancellation point.
            unsafe { libc::pthread_cancel(libc::pthread_self()) | libc::usleep(1000) }
        }
        let context = c_get!(cuh_context_primary(0, _));
        std::ptr::without_provenance_mut(
            7 + try_c!(cuh_context_invoke(context, Some(sleep), std::ptr::null_mut())) as usize,
        )
    }
    Process::new().run_unchecked(|| {
        let (mut thread, mut result) = (0, std::ptr::null_mut());
        // SAFETY: both outputs are valid places, and the thread takes no argument.
        unsafe {
            libc::pthread_create(&mut thread, std::ptr::null(), cancel_in_a_call, std::ptr::null_mut());
            libc::pthread_join(thread, &mut result);
        }
        assert_eq!(result.addr(), 7);
    });
}

#[test]
fn a_thread_that_is_ending_can_allocate_on_its_per_thread_stream() {
    struct Late;
    impl Drop for Late {
        fn drop(&mut self) {
            let stream = cuhandle::StreamHandle::per_thread(Some(&primary())).unwrap();
            for size in [256, 1 << 20] {
                let buffer = DevicePtrHandle::alloc(&stream, size).unwrap();
                buffer.fill(0, size, 3, &stream).unwrap();
                assert_eq!(read_raw(&stream, buffer.address(), size), vec![3; size]);
            }
            stream.synchronize().unwrap();
        }
    }
    thread_local!(static LATE: Late = const { Late });
    isolated(|| {
        // Destructors run in reverse order, so ours comes after the library's.
        std::thread::spawn(|| LATE.with(|_| drop(Late))).join().unwrap();
    });
}

#[cfg(not(windows))]
#[test]
fn exit_from_a_signal_handler_ends_the_process() {
    extern "C" fn leave(_: libc::c_int) {
        // SAFETY: it is not safe in general, and yet programs do it.
        unsafe { libc::exit(0) }
    }
    fn interrupt(work: fn()) {
        cuhandle::release_deferred(OwnerHandle::new(None, || {}).unwrap());
        // SAFETY: the thread outlives the process, and the handler has the right type.
        let this =
            unsafe { (libc::signal(libc::SIGUSR1, leave as *const () as usize), libc::pthread_self()).1 };
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(20));
            // SAFETY: as above.
            unsafe { libc::pthread_kill(this, libc::SIGUSR1) }
        });
        loop {
            work();
        }
    }
    // If the signal comes inside AddressSanitizer's allocator, its own leak check waits for that lock for ever.
    let process = Process::new().env("LSAN_OPTIONS", "detect_leaks=0");
    // The signal often comes while this thread has the release queue's lock.
    for _ in 0..6 {
        process.run_unchecked(|| interrupt(|| cuhandle::confine_stalling_frees(false).unwrap()));
    }
    // Here it mostly comes while the thread takes a backtrace, which the leak report would wait for.
    let reporting = process.env("CUHANDLE_LEAKS", "1");
    for _ in 0..2 {
        reporting.inspect(
            || interrupt(|| std::mem::forget(OwnerHandle::new(None, || {}).unwrap())),
            |ended| assert!(ended.status.success() && ended.stderr.contains("leak"), "{ended:#?}"),
        );
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn the_leak_report_does_not_wait_for_a_malloc_that_exit_has_interrupted() {
    use std::os::fd::AsRawFd;

    extern "C" fn leave(_: libc::c_int) {
        // SAFETY: it is not safe in general, and yet programs do it.
        unsafe {
            libc::dup2(libc::STDOUT_FILENO, libc::STDERR_FILENO);
            libc::exit(0)
        }
    }
    let body = || {
        std::mem::forget(OwnerHandle::new(None, || {}).unwrap());
        let (_, unread) = std::io::pipe().unwrap();
        // SAFETY: the handler has the right type. The last call writes to the pipe while it has the allocator's lock.
        unsafe {
            libc::signal(libc::SIGPIPE, leave as *const () as usize);
            libc::dup2(unread.as_raw_fd(), libc::STDERR_FILENO);
            libc::malloc_stats();
            // A sanitizer has its own allocator, which writes nothing.
            leave(0);
        }
    };
    Process::new().env("CUHANDLE_LEAKS", "1").env("MALLOC_ARENA_MAX", "1").inspect(body, |ended| {
        assert!(ended.status.success() && ended.stdout.contains("cuhandle: leak"), "{ended:#?}");
    });
}
