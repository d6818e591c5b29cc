//! Prepares code for the driver, which takes no size and reads as far as the code's own headers say.

use crate::{Error, Result, Status, driver};

const ELF_MAGIC: &[u8] = b"\x7fELF";
const FATBIN_MAGIC: &[u8] = &0xBA55_ED50u32.to_le_bytes();

/// Some editors begin a text with a byte-order mark, which the driver takes for part of the PTX.
pub(crate) fn without_mark(code: &[u8]) -> &[u8] {
    code.strip_prefix("\u{feff}".as_bytes()).unwrap_or(code)
}

/// A copy of `code` that is aligned and ends in NUL, unless it is cut short.
pub(crate) fn prepare(code: &[u8]) -> Result<Vec<u64>> {
    let code = without_mark(code);
    if code.is_empty() {
        return Err(Error::invalid("the code is empty"));
    }
    if declared_size(code).is_none_or(|size| size > code.len() as u64) {
        let status = Status::from_code(driver::CUDA_ERROR_INVALID_IMAGE);
        return Err(Error::new(status, format!("the code is cut short at {} bytes", code.len())));
    }
    let word = |bytes: &[u8]| {
        u64::from_ne_bytes(std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0)))
    };
    Ok(code.chunks(8).map(word).chain([0]).collect())
}

/// The end of the last part that the header speaks of, or `None` if the header itself is incomplete.
fn declared_size(code: &[u8]) -> Option<u64> {
    let field = |at: usize, width: usize| {
        Some(code.get(at..at + width)?.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte)))
    };
    if code.starts_with(ELF_MAGIC) {
        let table_end =
            |offset, size, count| field(offset, 8)?.checked_add(field(size, 2)? * field(count, 2)?);
        Some(table_end(0x20, 0x36, 0x38)?.max(table_end(0x28, 0x3A, 0x3C)?))
    } else if code.starts_with(FATBIN_MAGIC) {
        field(6, 2)?.checked_add(field(8, 8)?)
    } else {
        Some(0)
    }
}
