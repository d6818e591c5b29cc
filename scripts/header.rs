//! The part of the build script that generates the C header.

use std::fs;
use std::path::{Path, PathBuf};

/// The modules of `src/ffi` that a reader of the header wants first. The rest follow by name.
const FIRST_IN_HEADER: [&str; 11] = [
    "version",
    "handle",
    "device",
    "context",
    "stream",
    "event",
    "device_ptr",
    "staging",
    "library",
    "kernel",
    "pool",
];

/// The files that the header is made from, in its order.
fn header_sources() -> Vec<PathBuf> {
    let mut modules: Vec<_> =
        entries(Path::new("src/ffi")).filter(|path| !path.ends_with("mod.rs")).collect();
    modules.sort_by_key(|path| {
        let rank = FIRST_IN_HEADER.iter().position(|&name| path.file_stem().is_some_and(|stem| stem == name));
        (rank.unwrap_or(usize::MAX), path.clone())
    });
    let files = modules.into_iter().map(|path| if path.is_dir() { path.join("mod.rs") } else { path });
    let files =
        files.filter(|path| path.is_file() && path.extension().is_some_and(|extension| extension == "rs"));
    ["src/status.rs", "src/kind.rs"].into_iter().map(PathBuf::from).chain(files).collect()
}

/// The `cuh_*_s` types that handles point to, in a file or a folder. C needs only their tags.
fn handle_targets(path: &Path) -> Vec<String> {
    if path.is_dir() {
        return entries(path).flat_map(|entry| handle_targets(&entry)).collect();
    }
    let text = fs::read_to_string(path).unwrap_or_default();
    let name = |line: &str| Some(line.strip_prefix("pub struct ")?.strip_suffix("(());")?.to_owned());
    text.lines().filter_map(name).collect()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).expect("the sources are readable").map(|entry| entry.expect("as is each").path())
}

/// Writes to `OUT_DIR` only: `scripts/header` copies the result into `include/`.
pub fn generate(out_dir: &Path) {
    for watched in ["cbindgen.toml", "src/status.rs", "src/kind.rs", "src/ffi"] {
        println!("cargo:rerun-if-changed={watched}");
    }
    let mut config = cbindgen::Config::from_file("cbindgen.toml").expect("cbindgen.toml is valid");
    for name in handle_targets(Path::new("src/ffi")) {
        config.export.rename.insert(name.clone(), format!("struct {name}"));
        config.export.exclude.push(name);
    }
    let builder =
        header_sources().iter().fold(cbindgen::Builder::new().with_config(config), |b, s| b.with_src(s));
    match builder.generate() {
        Ok(header) => drop(header.write_to_file(out_dir.join("cuhandle.h"))),
        // The compiler explains a syntax error better.
        Err(cbindgen::Error::ParseSyntaxError { .. }) => {}
        Err(error) => panic!("cannot generate the header: {error}"),
    }
}
