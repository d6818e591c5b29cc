//! Makes the library link on a machine without CUDA. With the feature `header`, it also generates the C header.

#[cfg(feature = "header")]
#[path = "scripts/header.rs"]
mod header;

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() {
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    #[cfg(feature = "header")]
    header::generate(&out_dir);
    println!("cargo:rerun-if-changed=build.rs");
    if env::var_os("CARGO_CFG_WINDOWS").is_none() {
        link_for_linux(&out_dir);
    }
}

fn link_for_linux(out_dir: &Path) {
    satisfy_lcuda(out_dir);
    // Not `rustc-cdylib-link-arg`, which would stamp our SONAME on dependent libraries too.
    println!("cargo:rustc-link-arg=-Wl,-soname,libcuhandle.so.0");
    // Our threads and the driver's callbacks run this code until exit, so dlclose must not unmap it.
    println!("cargo:rustc-link-arg=-Wl,-z,nodelete");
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
