# shellcheck shell=bash
# For other scripts to source, from the project's root: runs Rust tests under a sanitizer.

# use_sanitizer NAME: instruments what is built from now on, which goes to a folder of its own.
use_sanitizer() {
    # Sanitizers are unstable in Rust, but stable toolchains ship them.
    export RUSTC_BOOTSTRAP=1
    export CARGO_TARGET_DIR=$PWD/target/sanitize-$1 CARGO_INCREMENTAL=0
    # The simulator is loaded later, and finds the sanitizer's runtime in the test binary.
    export RUSTFLAGS="-Zsanitizer=$1 -Clink-arg=-Wl,--export-dynamic"
    mkdir -p "$CARGO_TARGET_DIR"
}

# assert_catches REPORT CODE: fails unless the sanitizer fails a program with that body, and with that report.
assert_catches() {
    local program=$CARGO_TARGET_DIR/faulty output
    # shellcheck disable=SC2086 # A flag for each word.
    rustc $RUSTFLAGS -Cunsafe-allow-abi-mismatch=sanitizer -Awarnings --edition 2024 -o "$program" - \
        <<<"fn main() { $2 }"
    if output=$("$program" 2>&1) || [[ $output != *"$1"* ]]; then
        printf '%s\nThe sanitizer does not work here: it did not report "%s"\n' "$output" "$1" >&2
        return 1
    fi
}

# test_sanitized ARGUMENT...: cargo test, on the simulator. With --target, build scripts are left alone.
test_sanitized() {
    local host
    host=$(rustc --print host-tuple)
    CUHANDLE_DRIVER=$CARGO_TARGET_DIR/$host/debug/deps/libcuhandle_sim.so CUHANDLE_REQUIRE_GPU='' \
        scripts/tally cargo test --target "$host" --no-fail-fast --quiet "$@"
}
