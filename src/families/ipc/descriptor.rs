//! The bytes that go from an exporter to an importer. `docs/ipc.md` gives the layout, which is fixed for ever.

use std::ops::Range;

use crate::core::device::{device_count, device_uuid};
use crate::error::check_flags;
use crate::memory::sharing::ExportId;
use crate::{Error, Kind, Result, Status, driver};

const MAGIC: [u8; 8] = *b"CUHANDLE";
const VERSION: u16 = 1;
const PINNED_HOST: u32 = 1;

/// Where each field is. Numbers are little-endian.
mod at {
    use super::Range;

    pub const MAGIC: Range<usize> = 0..8;
    pub const VERSION: Range<usize> = 8..10;
    pub const KIND: Range<usize> = 10..12;
    pub const FLAGS: Range<usize> = 12..16;
    pub const SIZE: Range<usize> = 16..24;
    pub const DEVICE: Range<usize> = 24..40;
    pub const ID: Range<usize> = 40..56;
    pub const DRIVER_DATA: Range<usize> = 56..120;
    pub const RESERVED: Range<usize> = 120..124;
    pub const CHECKSUM: Range<usize> = 124..128;
}

/// What another process needs to import a resource. Send it as [`to_bytes`](Self::to_bytes).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IpcDescriptor {
    pub(super) kind: Kind,
    pub(super) pinned_host: bool,
    pub(super) size: usize,
    pub(super) device_uuid: [u8; 16],
    /// Of the pool, for a buffer.
    pub(super) id: ExportId,
    pub(super) driver_data: [u8; 64],
}

impl IpcDescriptor {
    /// What tells its export from every other.
    pub(super) fn export(&self) -> (ExportId, [u8; 64]) {
        (self.id, self.driver_data)
    }

    /// How many bytes a descriptor has.
    pub const SIZE: usize = at::CHECKSUM.end;

    /// One with nothing but a kind and a device.
    pub(super) fn new(kind: Kind, device: i32) -> Result<IpcDescriptor> {
        let device_uuid = device_uuid(device)?;
        Ok(IpcDescriptor {
            kind,
            pinned_host: false,
            size: 0,
            device_uuid,
            id: [0; 16],
            driver_data: [0; 64],
        })
    }

    /// The stored form, which every later version of the library reads.
    pub fn to_bytes(&self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        let flags = if self.pinned_host { PINNED_HOST } else { 0 };
        bytes[at::MAGIC].copy_from_slice(&MAGIC);
        bytes[at::VERSION].copy_from_slice(&VERSION.to_le_bytes());
        bytes[at::KIND].copy_from_slice(&(self.kind.code() as u16).to_le_bytes());
        bytes[at::FLAGS].copy_from_slice(&flags.to_le_bytes());
        bytes[at::SIZE].copy_from_slice(&(self.size as u64).to_le_bytes());
        bytes[at::DEVICE].copy_from_slice(&self.device_uuid);
        bytes[at::ID].copy_from_slice(&self.id);
        bytes[at::DRIVER_DATA].copy_from_slice(&self.driver_data);
        let checksum = checksum(&bytes);
        bytes[at::CHECKSUM].copy_from_slice(&checksum);
        bytes
    }

    /// Reads the stored form. It calls no driver.
    ///
    /// # Errors
    /// [`Status::INVALID_ARGUMENT`] if it is truncated, corrupt or no descriptor. [`Status::UNSUPPORTED`] if it
    /// is of a later version.
    pub fn from_bytes(bytes: &[u8]) -> Result<IpcDescriptor> {
        let bytes = intact(bytes)?;
        let code = u16::from_le_bytes(field(bytes, at::KIND));
        let kinds = [Kind::POOL, Kind::DEVICE_PTR, Kind::EVENT, Kind::PHYSICAL_MEMORY];
        let kind = kinds.into_iter().find(|kind| kind.code() == code.into());
        let kind = kind.ok_or_else(|| Error::invalid(format!("the descriptor is of unknown kind {code}")))?;
        let flags = u32::from_le_bytes(field(bytes, at::FLAGS));
        check_flags(flags, PINNED_HOST).map_err(|error| error.because("in the descriptor"))?;
        if bytes[at::RESERVED] != [0; 4] {
            return Err(Error::invalid("the descriptor's reserved bytes are not 0"));
        }
        Ok(IpcDescriptor {
            kind,
            pinned_host: flags & PINNED_HOST != 0,
            size: usize::from_le_bytes(field(bytes, at::SIZE)),
            device_uuid: field(bytes, at::DEVICE),
            id: field(bytes, at::ID),
            driver_data: field(bytes, at::DRIVER_DATA),
        })
    }

    /// The kind of handle that importing it gives.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The number that the exporter's device has in this process, which may differ from its number there.
    pub fn device(&self) -> Result<i32> {
        for device in 0..device_count()? {
            if device_uuid(device)? == self.device_uuid {
                return Ok(device);
            }
        }
        let uuid = u128::from_be_bytes(self.device_uuid);
        let cause = format!("this process does not see the exporter's device, whose UUID is {uuid:032x}");
        Err(Error::new(Status::from_code(driver::CUDA_ERROR_INVALID_DEVICE), cause))
    }

    pub(super) fn expect(&self, kind: Kind) -> Result<()> {
        if self.kind != kind {
            let cause = format!("a {} descriptor was given for a {kind} descriptor", self.kind);
            return Err(Error::new(Status::WRONG_KIND, cause));
        }
        Ok(())
    }

    pub(super) fn false_size(&self) -> Error {
        Error::invalid(format!("the descriptor's size, {} bytes, is not that of the memory", self.size))
    }
}

/// Checks the frame. The version comes before the length, which a later version may change.
fn intact(bytes: &[u8]) -> Result<&[u8; IpcDescriptor::SIZE]> {
    if bytes.iter().zip(MAGIC).any(|(byte, expected)| *byte != expected) {
        return Err(Error::invalid("the bytes are no cuhandle descriptor"));
    }
    let version = bytes.get(at::VERSION).map_or(VERSION, |_| u16::from_le_bytes(field(bytes, at::VERSION)));
    if version != VERSION {
        let cause = format!("the descriptor has version {version}, and this library reads version {VERSION}");
        return Err(Error::new(Status::UNSUPPORTED, cause));
    }
    let whole: &[u8; IpcDescriptor::SIZE] = bytes.try_into().map_err(|_| {
        let fault = if bytes.len() < IpcDescriptor::SIZE { "truncated" } else { "too long" };
        Error::invalid(format!(
            "the descriptor is {fault}: {} bytes, not {}",
            bytes.len(),
            IpcDescriptor::SIZE
        ))
    })?;
    if whole[at::CHECKSUM] != checksum(whole) {
        return Err(Error::invalid("the descriptor is corrupt: its checksum is wrong"));
    }
    Ok(whole)
}

fn checksum(bytes: &[u8; IpcDescriptor::SIZE]) -> [u8; 4] {
    crc32fast::hash(&bytes[..at::CHECKSUM.start]).to_le_bytes()
}

fn field<const N: usize>(bytes: &[u8], range: Range<usize>) -> [u8; N] {
    bytes[range].try_into().expect("the field has the width of its type")
}
