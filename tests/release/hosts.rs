//! Garbage-collected hosts: tokens, notifications, and cutting callbacks off.

use std::ptr::null;
use std::sync::mpsc;
use std::time::Duration;

use cuhandle::{CaptureMode, HostHandle, Status};

use crate::common::*;
use crate::support::*;

fn tokens(host: &HostHandle) -> Vec<u64> {
    let mut tokens = [0; 16];
    let count = host.poll(&mut tokens).unwrap();
    tokens[..count].to_vec()
}

#[cfg(not(windows))]
#[test]
fn tokens_come_back_in_order_and_the_descriptor_says_so() {
    tidy(|| {
        let host = c_get!(cuh_host_create(_));
        let number = c_get!(cuh_host_fd(host, _));
        // SAFETY: the host keeps it open.
        let (descriptor, flags) =
            unsafe { (std::os::fd::BorrowedFd::borrow_raw(number), libc::fcntl(number, libc::F_GETFD)) };
        assert_eq!(flags, libc::FD_CLOEXEC);
        let owners = [0, u64::MAX, 5].map(|token| c_get!(cuh_host_token_owner(host, token, _)));
        assert!(!is_readable(descriptor));
        owners.iter().for_each(|owner| c!(cuh_release(owner.cast())));

        let mut taken = [1; 2];
        for expected in [&[0, u64::MAX][..], &[5], &[]] {
            assert_eq!(is_readable(descriptor), !expected.is_empty());
            let count = c_get!(cuh_host_poll(host, taken.as_mut_ptr(), taken.len(), _));
            assert_eq!(&taken[..count], expected);
        }
        c!(cuh_release(host.cast()));
    });
}

#[test]
fn no_token_is_lost_or_doubled_between_threads() {
    const THREADS: u64 = 4;
    const EACH: u64 = 2000;
    tidy(|| {
        let (host, mut seen) = (&HostHandle::new().unwrap(), Vec::new());
        std::thread::scope(|scope| {
            for thread in 0..THREADS {
                let release = if thread % 2 == 0 { drop } else { cuhandle::release_deferred };
                let mine = thread * EACH..(thread + 1) * EACH;
                scope.spawn(move || mine.for_each(|token| release(host.token_owner(token).unwrap())));
            }
            eventually("every token has come", || {
                while has_tokens(host) {
                    seen.extend(tokens(host));
                }
                seen.len() as u64 >= THREADS * EACH
            });
        });
        seen.sort();
        assert!(seen.into_iter().eq(0..THREADS * EACH));
    });
}

#[test]
fn a_notification_comes_when_the_stream_gets_there() {
    tidy(|| {
        let (host, stream) = (HostHandle::new().unwrap(), new_stream(&primary()));
        while_held_back(stream.raw().unwrap(), || {
            host.notify(&stream, 42).unwrap();
            let_the_background_run();
            assert!(!has_tokens(&host));
        });
        eventually("the descriptor is readable", || has_tokens(&host));
        assert_eq!(tokens(&host), [42]);

        stream.begin_capture(CaptureMode::Global).unwrap();
        assert_eq!(host.notify(&stream, 43).unwrap_err().status(), Status::CAPTURING);
        stream.end_capture().unwrap();
        flush();
        assert_eq!(tokens(&host), []);
    });
}

#[test]
fn detaching_waits_out_a_callback_and_stops_the_rest() {
    tidy(|| {
        let [host, other] = [(); 2].map(|()| HostHandle::new().unwrap());
        let [running, skipped, unaffected] = [(); 3].map(|()| Witness::default());
        let ((entered, until_entered), (finish, until_finished)) = (mpsc::channel(), mpsc::channel::<()>());
        let finished = running.promise();
        let slow = host.owner(None, move || {
            entered.send(()).unwrap();
            let _ = until_finished.recv();
            finished();
        });
        cuhandle::release_deferred(slow.unwrap());
        until_entered.recv().unwrap();

        assert_eq!(host.detach(Some(Duration::from_millis(5))).unwrap_err().status(), Status::TIMEOUT);
        drop(host.owner(None, skipped.promise()));
        drop(other.owner(None, unaffected.promise()));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                host.detach(None).unwrap();
                assert!(running.has_seen_all(), "it returned while a callback was running");
            });
            std::thread::sleep(Duration::from_millis(10));
            drop(finish);
        });
        drop(host.token_owner(9));
        flush();
        assert!(skipped.has_seen_none() && unaffected.has_seen_all());
        assert_eq!(tokens(&host), [9]);
    });
}

#[test]
fn a_callback_cannot_wait_for_itself() {
    tidy(|| {
        let (host, (outcome, outcomes)) = (HostHandle::new().unwrap(), mpsc::channel());
        let inner = host.clone();
        drop(host.owner(None, move || outcome.send(inner.detach(None)).unwrap()));
        assert_eq!(outcomes.recv().unwrap().unwrap_err().status(), Status::WOULD_DEADLOCK);
        assert_eq!(host.run(|| ()), None);
    });
}

#[test]
fn a_host_function_that_is_already_queued_does_not_enter_a_detached_host() {
    tidy(|| {
        let (host, stream) = (c_get!(cuh_host_create(_)), new_stream(&primary()));
        let reference = Reference::new(stream.clone());
        let [before, after] = [(); 2].map(|()| Witness::default());
        let launch = |witness: &Witness| {
            let (function, user) = callback(witness.promise());
            c!(cuh_stream_launch_host_function(reference.value().cast(), host, Some(function), user, null()));
        };
        launch(&before);
        stream.synchronize().unwrap();
        while_held_back(stream.raw().unwrap(), || {
            launch(&after);
            c!(cuh_host_detach(host, -1));
        });
        assert!(before.has_seen_all() && after.has_seen_none());
        reference.release();
        c!(cuh_release(host.cast()));
    });
}
