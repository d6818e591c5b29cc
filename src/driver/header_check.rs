//! Has the C compiler compare our declarations with the real `cuda.h`.

use std::fmt::Write as _;
use std::io::Write as _;
use std::process::{Command, Stdio};

use super::api;

#[test]
#[ignore = "needs cuda.h in CUDA_INCLUDE_DIR, which scripts/test provides"]
fn declarations_equal_cuda_h() {
    let mut source = String::from("#include <stddef.h>\n#include <cuda.h>\n#include <cudaTypedefs.h>\n");
    for (expression, value) in api::facts() {
        writeln!(source, "_Static_assert((long long)({expression}) == {value}, \"{expression}\");").unwrap();
    }
    // The header has a typedef for each version at which an entry point got a new signature.
    for entry in api::entry_points() {
        writeln!(source, "PFN_{0}_v{1} pointer_to_{0}_v{1};", entry.name(), entry.version).unwrap();
    }
    let include = std::env::var("CUDA_INCLUDE_DIR").expect("CUDA_INCLUDE_DIR is set");
    let mut compiler = Command::new("cc")
        .args(["-fsyntax-only", "-I", &include, "-x", "c", "-"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success());
}
