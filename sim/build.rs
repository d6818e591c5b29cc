fn main() {
    // Its threads and exit handlers outlive any dlclose, and cuGetProcAddress must never answer with the
    // function of a real driver that is loaded as well.
    println!("cargo::rustc-link-arg=-Wl,-z,nodelete,-Bsymbolic-functions");
    println!("cargo::rerun-if-changed=build.rs");
}
