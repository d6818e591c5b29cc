//! How memory is known to other processes.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::core::imports;
use crate::os::descriptor;
use crate::{Error, Result, Status, driver};

pub(crate) const BY_FD: i32 = driver::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

/// The driver's handle types for memory that may or may not be exported.
pub(crate) fn handle_types(shareable: bool) -> Result<i32> {
    if shareable { descriptor::check_supported().map(|()| BY_FD) } else { Ok(0) }
}

/// Names a pool or a physical allocation in every process, which a file descriptor cannot: all of the
/// driver's look alike.
pub(crate) type ExportId = [u8; 16];

/// How a pool or a physical allocation is known to other processes.
#[derive(Default)]
pub(crate) struct Sharing {
    pub id: OnceLock<ExportId>,
    imported: bool,
    /// Whether a fault kept one of an imported pool's blocks from being freed, so that it cannot be destroyed.
    pub stranded: AtomicBool,
}

impl Sharing {
    pub fn imported(id: ExportId) -> Sharing {
        Sharing { id: OnceLock::from(id), imported: true, stranded: AtomicBool::new(false) }
    }

    pub fn is_stranded(&self) -> bool {
        self.stranded.load(Relaxed)
    }

    pub fn is_imported(&self) -> bool {
        self.imported
    }

    /// The id to export it under, which is made up the first time.
    pub fn export_id(&self) -> Result<ExportId> {
        if self.imported {
            return Err(imports::not_exportable());
        }
        if let Some(id) = self.id.get() {
            return Ok(*id);
        }
        let mut id = ExportId::default();
        getrandom::fill(&mut id).map_err(|error| Error::new(Status::SYSTEM, error.to_string()))?;
        Ok(*self.id.get_or_init(|| id))
    }
}
