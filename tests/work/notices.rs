//! Waiting for a host's tokens.

use std::time::Duration;

use cuhandle::{Deferral, HostHandle, Status};

use crate::common::*;

const PATIENCE: Option<Duration> = Some(Duration::from_secs(30));

#[test]
fn a_wait_ends_with_a_token_or_with_its_time() {
    isolated(|| {
        let (host, stream) = (HostHandle::new().unwrap(), new_stream(&primary()));
        let gate = Gate::close(&stream);
        host.notify(&stream, 7).unwrap();
        assert_eq!(host.wait(Some(Duration::from_millis(20))).unwrap_err().status(), Status::TIMEOUT);
        std::thread::scope(|scope| {
            let waiters = [(); 2].map(|()| scope.spawn(|| host.wait(None).unwrap()));
            gate.open();
            drop(host.token_owner(8).unwrap());
            let mut tokens = waiters.map(|waiter| waiter.join().unwrap());
            tokens.sort_by_key(|(token, _)| *token);
            assert_eq!(tokens, [(7, Status::OK), (8, Status::OK)]);
        });
    });
}

#[test]
fn a_notification_comes_while_releases_are_deferred() {
    isolated(|| {
        let (host, stream) = (HostHandle::new().unwrap(), new_stream(&primary()));
        let _deferral = Deferral::begin().unwrap();
        host.notify(&stream, 1).unwrap();
        assert_eq!(host.wait(PATIENCE).unwrap(), (1, Status::OK));
    });
}

#[test]
fn a_notification_tells_of_a_fault() {
    Process::new().run_unchecked(|| {
        log::collect();
        let (host, stream, library) =
            (HostHandle::new().unwrap(), new_stream(&primary()), kernels::library());
        // Loading its library would wait for the gate.
        kernels::launch(&library.kernel(c"nop").unwrap(), &stream).unwrap();
        let fault = library.kernel(c"fault").unwrap();
        primary().invoke(|| fault.attribute(0, 0)).unwrap();
        let gate = Gate::close(&stream);
        kernels::launch(&fault, &stream).unwrap();
        host.notify(&stream, 1).unwrap();
        gate.open();
        let (token, status) = host.wait(PATIENCE).unwrap();
        assert_eq!((token, status), (1, stream.query().unwrap_err().status()));
        log::expect("faulted");
    });
}
