//! The library's version.

/// The header's major version.
pub const CUH_VERSION_MAJOR: u32 = 0;
/// The header's minor version.
pub const CUH_VERSION_MINOR: u32 = 1;
/// The header's patch version.
pub const CUH_VERSION_PATCH: u32 = 2;
/// The header's version as one number, for comparing with cuh_version.
pub const CUH_VERSION: u32 = CUH_VERSION_MAJOR * 1000000 + CUH_VERSION_MINOR * 1000 + CUH_VERSION_PATCH;

/// The version of the library that is loaded, as 1000000 * major + 1000 * minor + patch. It has everything
/// in this header if that is at least CUH_VERSION. It needs no driver.
///
/// Owns: nothing.
/// Waits: no.
/// Calls back: no.
/// Fails: never.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_version() -> u32 {
    CUH_VERSION
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The constants are literals, because cbindgen evaluates no macro.
    #[test]
    fn is_the_version_of_the_crate() {
        let version = cuh_version();
        let text = format!("{}.{}.{}", version / 1_000_000, version / 1000 % 1000, version % 1000);
        assert_eq!(text, env!("CARGO_PKG_VERSION"));
    }
}
