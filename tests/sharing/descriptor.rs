//! The descriptor is a stored format: what one version wrote, every later one must read.

use cuhandle::{DevicePtrHandle, IpcDescriptor, Kind, PoolHandle, Status};

use crate::common::*;
use crate::peer::{Exporter, SIZE};
use crate::support::*;

/// Version 1, written from the table in docs/ipc.md. Never change it.
const GOLDEN: [u8; 128] = *b"CUHANDLE\
    \x01\x00\
    \x05\x00\
    \x01\x00\x00\x00\
    \x88\x13\x00\x00\x00\x00\x00\x00\
    \x10\x11\x12\x13\x14\x15\x16\x17\x18\x19\x1a\x1b\x1c\x1d\x1e\x1f\
    \x20\x21\x22\x23\x24\x25\x26\x27\x28\x29\x2a\x2b\x2c\x2d\x2e\x2f\
    @ABCDEFGHIJKLMNOPQRSTUVWXYZ[\\]^_`abcdefghijklmnopqrstuvwxyz{|}~\x7f\
    \x00\x00\x00\x00\
    \x4a\x33\xb7\x4e";

#[test]
fn the_golden_bytes_are_read_and_written_back() {
    let descriptor = IpcDescriptor::from_bytes(&GOLDEN).unwrap();
    assert_eq!((descriptor.kind(), descriptor.to_bytes()), (Kind::DEVICE_PTR, GOLDEN));
}

#[test]
fn an_export_has_each_field_where_the_manual_says() {
    isolated(|| {
        let mut exporter = Exporter::new();
        let pool = exporter.pool_with(|options| options.pinned_host = true).descriptor.to_bytes();
        let buffer = exporter.buffer().descriptor.to_bytes();
        let uuid: [u8; 16] = cu_get!(cuDeviceGetUuid_v2(_, 0));
        let data: [u8; 64] =
            cu_get!(cuMemPoolExportPointer(_, exporter.latest::<DevicePtrHandle>().address()));
        assert_eq!(SIZE, 0x1388);
        assert_eq!(buffer, rewritten(GOLDEN, 24, &[&uuid, &pool[40..56], &data].concat()));

        assert_eq!(exporter.latest::<PoolHandle>().export().unwrap().0.to_bytes(), pool);
        assert_ne!(exporter.pool().descriptor.to_bytes()[40..56], pool[40..56], "two pools have one id");
        let (event, memory) =
            (exporter.event().descriptor.to_bytes(), exporter.memory().descriptor.to_bytes());
        assert_eq!([pool[10], event[10], memory[10]], [4, 3, 18]);
        assert_eq!(memory[12..24], [&[0; 4][..], &(2 * granule()).to_le_bytes()].concat());
    });
}

#[test]
fn every_wrong_length_is_refused() {
    (0..GOLDEN.len())
        .for_each(|length| assert_invalid(IpcDescriptor::from_bytes(&GOLDEN[..length]), "truncated"));
    assert_invalid(IpcDescriptor::from_bytes(&[&GOLDEN[..], &[0]].concat()), "too long");
}

#[test]
fn every_flipped_bit_is_refused() {
    for bit in 0..8 * GOLDEN.len() {
        let mut bytes = GOLDEN;
        bytes[bit / 8] ^= 1 << (bit % 8);
        let outcome = IpcDescriptor::from_bytes(&bytes);
        match bit / 8 {
            0..8 => assert_invalid(outcome, "no cuhandle descriptor"),
            8..10 => assert_refused(outcome, Status::UNSUPPORTED, "version"),
            _ => assert_invalid(outcome, "corrupt"),
        }
    }
}

#[test]
fn what_version_1_does_not_define_is_refused() {
    assert_invalid(IpcDescriptor::from_bytes(&rewritten(GOLDEN, 10, &[2])), "unknown kind");
    assert_invalid(IpcDescriptor::from_bytes(&rewritten(GOLDEN, 12, &[2])), "unknown flags");
    assert_invalid(IpcDescriptor::from_bytes(&rewritten(GOLDEN, 120, &[1])), "reserved");
    assert_refused(
        IpcDescriptor::from_bytes(&rewritten(GOLDEN, 8, &[2]).repeat(2)),
        Status::UNSUPPORTED,
        "version 2",
    );
}

#[test]
fn the_device_is_found_by_its_uuid() {
    isolated(|| {
        for device in 0..cuhandle::device_count().unwrap() {
            let uuid: [u8; 16] = cu_get!(cuDeviceGetUuid_v2(_, device));
            assert_eq!(
                IpcDescriptor::from_bytes(&rewritten(GOLDEN, 24, &uuid)).unwrap().device().unwrap(),
                device
            );
        }
        let unseen = IpcDescriptor::from_bytes(&GOLDEN).unwrap().device();
        assert_refused(unseen, INVALID_DEVICE, "101112131415161718191a1b1c1d1e1f");
    });
}
