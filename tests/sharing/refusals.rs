//! Exports and imports that cannot work get a clear error, and leave nothing behind.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};

use cuhandle::ffi::into_c;
use cuhandle::{
    DevicePtrHandle, EventFlags, EventHandle, IpcDescriptor, PhysicalMemoryHandle, PoolHandle, Status,
};

use crate::common::*;
use crate::peer::*;
use crate::support::*;

fn with_size(export: &Export, size: usize) -> IpcDescriptor {
    IpcDescriptor::from_bytes(&rewritten(export.descriptor.to_bytes(), 16, &size.to_le_bytes())).unwrap()
}

#[test]
fn a_false_size() {
    isolated(|| {
        let (peer, stream) = (Peer::start(), new_stream(&primary()));
        let (pool, block, memory) = (
            peer.export(Exporter::pool).pool(),
            peer.export(Exporter::buffer),
            peer.export(Exporter::memory),
        );
        let try_false_sizes = || {
            for size in [0, SIZE + 4096, 1 << 40, usize::MAX] {
                assert_invalid(DevicePtrHandle::import(&pool, &stream, &with_size(&block, size)), "size");
            }
            for size in [0, 1, granule(), 2 * granule() + 1, 3 * granule(), 1 << 50, usize::MAX] {
                assert_invalid(PhysicalMemoryHandle::import(&with_size(&memory, size), memory.fd()), "size");
            }
        };
        try_false_sizes();
        let imports = [
            block.buffer(&pool, &stream),
            DevicePtrHandle::from_physical_memory(&[memory.memory()], &stream).unwrap(),
        ];
        try_false_sizes();
        flush();
        imports.iter().for_each(|buffer| assert_full_of(&stream, buffer.address(), buffer.size(), FILLING));
    });
}

#[test]
fn a_descriptor_with_the_wrong_companion() {
    isolated(|| {
        let (peer, stream) = (Peer::start(), new_stream(&primary()));
        let [other_pool, pool, block, memory] =
            [Exporter::pool, Exporter::pool, Exporter::buffer, Exporter::memory]
                .map(|step| peer.export(step));
        let null = std::fs::File::open("/dev/null").unwrap();
        for error in [
            PoolHandle::import(&pool.descriptor, null.as_fd()).unwrap_err(),
            PhysicalMemoryHandle::import(&memory.descriptor, null.as_fd()).unwrap_err(),
        ] {
            assert!(error.to_string().contains("file descriptor"), "{error}");
        }
        assert_refused(
            PoolHandle::import(&memory.descriptor, memory.fd()),
            Status::WRONG_KIND,
            "physical_memory",
        );
        assert_refused(PhysicalMemoryHandle::import(&pool.descriptor, pool.fd()), Status::WRONG_KIND, "pool");
        assert_refused(EventHandle::import(&primary(), &block.descriptor), Status::WRONG_KIND, "device_ptr");
        let import = |pool, export: &Export| DevicePtrHandle::import(&pool, &stream, &export.descriptor);
        assert_refused(import(pool.pool(), &pool), Status::WRONG_KIND, "pool");
        assert_invalid(import(other_pool.pool(), &block), "another pool");
        assert_invalid(import(PoolHandle::library(0).unwrap(), &block), "not imported");

        flush();
        let in_use = block.buffer(&pool.pool(), &stream);
        assert_invalid(PoolHandle::import(&other_pool.descriptor, pool.fd()), "another descriptor");
        assert_full_of(&stream, in_use.address(), SIZE, FILLING);
        let pools = is_simulator().then(|| sim::live("pool"));
        drop(in_use);
        flush();
        assert_eq!(is_simulator().then(|| sim::live("pool") + 1), pools);

        let unseen = IpcDescriptor::from_bytes(&rewritten(pool.descriptor.to_bytes(), 24, &[0; 16])).unwrap();
        assert_refused(PoolHandle::import(&unseen, pool.fd()), INVALID_DEVICE, "UUID");
    });
}

#[test]
fn exporting_what_is_not_shareable() {
    isolated(|| {
        let (peer, stream) = (Peer::start(), new_stream(&primary()));
        assert_invalid(PoolHandle::library(0).unwrap().export(), "shareable");
        assert_invalid(DevicePtrHandle::alloc(&stream, 16).unwrap().export(), "shareable");
        assert_invalid(filled(&stream, 16, 0, 0).export(), "not allocated from a pool");
        assert_invalid(physical(1).export(), "shareable");
        assert_invalid(
            EventHandle::create(&primary(), EventFlags::DISABLE_TIMING).unwrap().export(),
            "interprocess",
        );

        let pool = peer.export(Exporter::pool).pool();
        assert_invalid(pool.export(), "imported");
        assert_invalid(peer.export(Exporter::buffer).buffer(&pool, &stream).export(), "an import");
        assert_invalid(peer.export(Exporter::event).event().export(), "imported");
        assert_invalid(peer.export(Exporter::memory).memory().export(), "imported");
        assert!(DevicePtrHandle::alloc_from_pool(&pool, &stream, 16).is_err());
    });
}

#[test]
fn importing_ones_own_event() {
    isolated(|| {
        let mut exporter = Exporter::new();
        assert_invalid(EventHandle::import(&primary(), &exporter.event().descriptor), "its own event");
    });
}

#[test]
fn exporting_a_view_or_a_buffer_before_its_pool() {
    isolated(|| {
        let (stream, pool) = (new_stream(&primary()), pool_with(|options| options.shareable = true));
        let buffer = DevicePtrHandle::alloc_from_pool(&pool, &stream, 16).unwrap();
        assert_invalid(buffer.export(), "exported first");
        pool.export().unwrap();
        assert_invalid(buffer.view(0, 8).unwrap().export(), "a view");
        buffer.export().unwrap();
    });
}

#[test]
fn bad_arguments_from_c() {
    isolated(|| {
        let mut exporter = Exporter::new();
        let export = exporter.memory();
        let (bytes, fd) = (export.descriptor.to_bytes(), export.fd().as_raw_fd());
        let whole = bytes.as_ptr().cast();
        let cases = [
            (whole, 127, fd, "truncated"),
            (std::ptr::null(), 128, fd, "NULL"),
            (whole, 128, -1, "not open"),
            (whole, 128, 1 << 20, "not open"),
        ];
        for (descriptor, size, fd, words) in cases {
            let status =
                try_c!(cuh_physical_memory_import(descriptor, size, fd, Some(&mut MaybeUninit::uninit())));
            assert!(
                status == Status::INVALID_ARGUMENT.code() && error_message(status).contains(words),
                "{words}"
            );
        }

        let (plain, mut fd) = (into_c(physical(1)).unwrap(), MaybeUninit::new(0));
        let status =
            try_c!(cuh_physical_memory_export(plain.cast(), Some(&mut MaybeUninit::uninit()), Some(&mut fd)));
        // SAFETY: it was initialized.
        assert_eq!((status, unsafe { fd.assume_init() }), (Status::INVALID_ARGUMENT.code(), -1));
        c!(cuh_release(plain));
    });
}
