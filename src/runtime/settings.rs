//! What the environment asks of every layer.

use std::sync::LazyLock;

/// Whether released memory and events are kept for reuse, which `CUHANDLE_CACHE=0` turns off.
#[inline(always)]
pub(crate) fn reuses() -> bool {
    static REUSES: LazyLock<bool> =
        LazyLock::new(|| crate::os::process::setting("CUHANDLE_CACHE").is_none_or(|value| value != "0"));
    *REUSES
}
