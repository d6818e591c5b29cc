fn main() {
    // Its threads and exit handlers outlive any dlclose, and cuGetProcAddress must never answer with the
    // function of a real driver that is loaded as well.
    if std::env::var_os("CARGO_CFG_WINDOWS").is_none() {
        println!("cargo::rustc-link-arg=-Wl,-z,nodelete,-Bsymbolic-functions");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
