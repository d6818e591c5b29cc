//! Generates the C header, and makes the library link on a machine without CUDA.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() {
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    generate_header(&out_dir);
    satisfy_lcuda(&out_dir);
    // Not `rustc-cdylib-link-arg`, which would stamp our SONAME on dependent libraries too.
    println!("cargo:rustc-link-arg=-Wl,-soname,libcuhandle.so.0");
    // Our threads and the driver's callbacks run this code until exit, so dlclose must not unmap it.
    println!("cargo:rustc-link-arg=-Wl,-z,nodelete");
}

/// Writes to `OUT_DIR` only: `scripts/header` copies the result into `include/`.
fn generate_header(out_dir: &Path) {
    let sources = ["src/status.rs", "src/kind.rs", "src/ffi/mod.rs"];
    for watched in ["cbindgen.toml", "src/ffi"].iter().chain(&sources) {
        println!("cargo:rerun-if-changed={watched}");
    }
    let config = cbindgen::Config::from_file("cbindgen.toml").expect("cbindgen.toml is valid");
    let builder = sources.iter().fold(cbindgen::Builder::new().with_config(config), |b, s| b.with_src(s));
    match builder.generate() {
        Ok(header) => drop(header.write_to_file(out_dir.join("cuhandle.h"))),
        // The compiler explains a syntax error better.
        Err(cbindgen::Error::ParseSyntaxError { .. }) => {}
        Err(error) => panic!("cannot generate the header: {error}"),
    }
}

/// `cuda-driver-sys` asks for `-lcuda`, though we call none of its functions. An empty archive
/// stands in, but only when there is no real one, which a dependent crate may need.
fn satisfy_lcuda(out_dir: &Path) {
    println!("cargo:rerun-if-env-changed=LIBRARY_PATH");
    let linker = env::var_os("RUSTC_LINKER").unwrap_or_else(|| "cc".into());
    let found = Command::new(linker).arg("-print-file-name=libcuda.so").output();
    if found.is_ok_and(|answer| answer.stdout.starts_with(b"/")) {
        return;
    }
    fs::write(out_dir.join("libcuda.a"), "!<arch>\n").expect("OUT_DIR is writable");
    println!("cargo:rustc-link-search=native={}", out_dir.display());
}
