# shellcheck shell=bash
# For other scripts to source, after tools.sh: builds for each platform that we publish, and runs the result here, on
# x86-64 Linux. It gets the tools that it lacks from conda-forge, into target/tools, and as root from Debian.

# shellcheck disable=SC2034 # It is for those scripts.
CROSS_PLATFORMS=(linux-x86_64 linux-aarch64 windows-x86_64)
# shellcheck disable=SC2034 # So is this: the oldest Python that each wheel suits.
WHEEL_PYTHONS=(3.11 3.12)

# With 1.95, conda-forge's solver picks a standard library for aarch64 that does not match.
CROSS_RUST_VERSION=1.94.0
CROSS_RUST=$TOOLS_DIR/rust-cross-$CROSS_RUST_VERSION
CROSS_AARCH64=$TOOLS_DIR/gcc-aarch64-14
# Apart from the usual builds, whose compiler is another.
CROSS_TARGET_DIR=$PROJECT_DIR/target/cross

# need_debian PROGRAM PACKAGE...: installs the packages, unless the program is there.
need_debian() {
    command -v "$1" >/dev/null && return
    if ((EUID != 0)) || ! command -v apt-get >/dev/null; then
        echo "Install $1, which Debian has in: ${*:2}" >&2
        return 1
    fi
    echo "Getting ${*:2}" >&2
    apt-get update -qq >&2 &&
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${@:2}" >/dev/null
}

# need_conda FOLDER PACKAGE... [OPTION...]: installs the packages there, once.
need_conda() {
    # The history is written last.
    [[ -s $1/conda-meta/history ]] && return
    command -v micromamba >/dev/null || { echo "Install micromamba, to get ${*:2} with" >&2; return 1; }
    echo "Getting ${*:2}" >&2
    rm -rf "$1"
    micromamba create --yes --quiet --prefix "$1" --channel conda-forge "${@:2}" >&2
}

# need_python VERSION ARCHITECTURE: gets that Python for Linux on that, and prints its folder.
need_python() {
    local folder=$TOOLS_DIR/python-$1-$2 options=(--no-pyc --platform "linux-${2/x86_64/64}")
    CONDA_OVERRIDE_GLIBC=2.17 need_conda "$folder" "python=$1" pip "${options[@]}" && echo "$folder"
}

# drop_rpath FOLDER: conda-forge's GCC would make all that it links look for libraries in its own folder.
drop_rpath() {
    local specs
    for specs in "$1"/lib/gcc/*/*/specs; do
        if grep -q -- -rpath "$specs"; then sed -i 's/%{!static:-rpath [^}]*}//' "$specs"; fi
    done
}

# Puts first on the PATH a Rust that has the other platforms' standard libraries.
need_cross_rust() {
    local packages=(rust rust-src rust-std-aarch64-unknown-linux-gnu rust-std-x86_64-pc-windows-msvc)
    need_conda "$CROSS_RUST" "${packages[@]/%/=$CROSS_RUST_VERSION}" sysroot_linux-64=2.17 || return
    export PATH=$CROSS_RUST/bin:$PATH
}

# conda-forge has no standard library for Windows' GNU target, so this builds one, once.
need_windows_std() {
    local target=x86_64-pc-windows-gnu scratch=$TOOLS_DIR/windows-std.partial part
    local folder=$CROSS_RUST/lib/rustlib/$target/lib
    [[ -d $folder ]] && return
    echo "Building Rust's standard library for Windows" >&2
    mkdir -p "$scratch/lib" || return
    printf '%s\n' '[package]' 'name = "empty"' 'edition = "2024"' '[lib]' 'path = "empty.rs"' '[workspace]' \
        >"$scratch/Cargo.toml"
    : >"$scratch/empty.rs"
    # The bitcode is for link-time optimization.
    RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Cembed-bitcode=yes cargo build --quiet --release --target $target \
        -Zbuild-std=std,panic_unwind,test --manifest-path "$scratch/Cargo.toml" --target-dir "$scratch" || return
    find "$scratch/$target/release/deps" -name '*.rlib' ! -name 'libempty-*' -exec cp -t "$scratch/lib" {} + || return
    for part in rsbegin rsend; do
        RUSTC_BOOTSTRAP=1 rustc --target $target --emit=obj -O -Cpanic=abort -o "$scratch/lib/$part.o" \
            "$CROSS_RUST/lib/rustlib/src/rust/library/rtstartup/$part.rs" || return
    done
    mkdir -p "${folder%/lib}" && mv "$scratch/lib" "$folder" && rm -r "$scratch"
}

# use_platform PLATFORM: from here on, cargo builds for it. It sets:
#
#   CROSS_TARGET   Rust's name for the platform
#   CROSS_CC       its C compiler, which on Linux links against glibc 2.17
#   CROSS_PREFIX   what the names of its binutils begin with, as in "${CROSS_PREFIX}strip"
#   CROSS_OUT      where Cargo's folders debug and release are
use_platform() {
    need_cross_rust || return
    case $1 in
        linux-x86_64)
            CROSS_TARGET=x86_64-unknown-linux-gnu CROSS_PREFIX=$CROSS_RUST/bin/x86_64-conda-linux-gnu-
            drop_rpath "$CROSS_RUST"
            ;;
        linux-aarch64)
            CROSS_TARGET=aarch64-unknown-linux-gnu CROSS_PREFIX=$CROSS_AARCH64/bin/aarch64-conda-linux-gnu-
            need_conda "$CROSS_AARCH64" gcc_impl_linux-aarch64=14 sysroot_linux-aarch64=2.17 || return
            drop_rpath "$CROSS_AARCH64"
            ;;
        windows-x86_64)
            CROSS_TARGET=x86_64-pc-windows-gnu CROSS_PREFIX=x86_64-w64-mingw32-
            need_debian "${CROSS_PREFIX}gcc" gcc-mingw-w64-x86-64-win32 && need_windows_std || return
            ;;
        *) echo "There is no platform $1" >&2 && return 1 ;;
    esac
    CROSS_CC=${CROSS_PREFIX}gcc CROSS_OUT=$CROSS_TARGET_DIR/$CROSS_TARGET
    export CARGO_BUILD_TARGET=$CROSS_TARGET CARGO_TARGET_DIR=$CROSS_TARGET_DIR CARGO_INCREMENTAL=0
    set_for_target LINKER "$CROSS_CC"
    # What the caller has chosen is for this machine.
    unset CUHANDLE_DRIVER CUHANDLE_REQUIRE_GPU RUSTFLAGS
}

set_for_target() {
    local name=${CROSS_TARGET//-/_}
    export "CARGO_TARGET_${name^^}_$1=$2"
}

# build_release PLATFORM...: leaves what a release publishes in each one's $CROSS_OUT/release. They are built together,
# since one optimized build keeps only one processor busy.
build_release() {
    local platform targets=()
    for platform; do
        use_platform "$platform" || return
        targets+=(--target "$CROSS_TARGET")
    done
    cargo build --release --locked --workspace --manifest-path "$PROJECT_DIR/Cargo.toml" "${targets[@]}"
}

# check_glibc FILE...: after use_platform, fails if one of these Linux binaries needs a glibc later than RHEL 8's,
# has a symbol that no library gave it, or has a search path.
check_glibc() {
    local file needed most=2.28
    for file; do
        needed=$("${CROSS_PREFIX}readelf" --version-info "$file" | grep -oP 'GLIBC_\K[\w.]+' | sort -V | tail -n 1)
        if [[ -z $needed || $(printf '%s\n' "$needed" $most | sort -V | tail -n 1) != "$most" ]]; then
            echo "$file needs glibc ${needed:-of an unknown version}, and may need $most at most" >&2
            return 1
        elif "${CROSS_PREFIX}readelf" --wide --dyn-syms "$file" | grep -E 'GLOBAL +DEFAULT +UND +[^@ ]+$' >&2; then
            echo "$file needs those symbols, which the glibc that it was linked against lacks" >&2
            return 1
        elif [[ $("${CROSS_PREFIX}readelf" --dynamic "$file") =~ \((RPATH|RUNPATH)\) ]]; then
            echo "$file looks for libraries in a folder of this machine" >&2
            return 1
        fi
    done
}

# After use_platform: lets cargo run the platform's programs, and sets CROSS_RUNNER to the program that does it.
# For Windows it sets a trap on EXIT.
use_emulator() {
    case $CROSS_TARGET in
        aarch64-*)
            # Before 8.0, as in Debian 12, QEMU takes seconds and gigabytes to reserve the simulator's addresses.
            need_conda "$TOOLS_DIR/qemu-10.2.2" qemu-execve-aarch64=10.2.2 || return
            CROSS_RUNNER=$TOOLS_DIR/qemu-10.2.2/bin/qemu-execve-aarch64
            export QEMU_LD_PREFIX=$CROSS_AARCH64/aarch64-conda-linux-gnu/sysroot CUHANDLE_TEST_RUNNER=$CROSS_RUNNER
            QEMU_SET_ENV=LD_LIBRARY_PATH=$(dirname "$("$CROSS_CC" -print-file-name=libgcc_s.so.1)")
            export QEMU_SET_ENV
            ;;
        *-windows-*) start_wine || return ;;
        *) CROSS_RUNNER="env" ;;
    esac
    set_for_target RUNNER "$CROSS_RUNNER"
}

start_wine() {
    need_debian wine wine wine64 || return
    # Debian's wrapper would ask for a 32-bit Wine each time.
    CROSS_RUNNER=$(PATH=/usr/lib/wine:$PATH command -v wine64 || command -v wine)
    export WINEPREFIX=$CROSS_TARGET_DIR/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winedbg.exe='
    unset DISPLAY WAYLAND_DISPLAY
    mkdir -p "$WINEPREFIX" || return
    # One server for all the programs, since it takes seconds to start. It and its services must not hold our output.
    wineserver --persistent &>/dev/null
    trap 'wineserver --kill || true' EXIT
    "$CROSS_RUNNER" wineboot &>/dev/null || { echo "Wine does not start" >&2; return 1; }

    # Rust's standard library imports this DLL, which Wine 8.0 lacks.
    local stand_in=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
    [[ -e $stand_in ]] || "$CROSS_CC" -shared -x c - -o "$stand_in" -ladvapi32 <<'END'
#include <stddef.h>
unsigned char SystemFunction036(void *bytes, unsigned long size);
__declspec(dllexport) int ProcessPrng(void *bytes, size_t size) { return SystemFunction036(bytes, size); }
END
}

# run_c_examples LIBRARY SIMULATOR: after use_emulator, builds c_examples/ against the one and runs them on the other.
run_c_examples() {
    local folder=$CROSS_OUT/c_examples system=Linux
    [[ $CROSS_TARGET == *-windows-* ]] && system=Windows
    need_cmake && need_cuda_headers &&
        cmake -S "$PROJECT_DIR/c_examples" -B "$folder" --log-level=WARNING -DCMAKE_RULE_MESSAGES=OFF \
            -DCMAKE_SYSTEM_NAME=$system -DCMAKE_C_COMPILER="$CROSS_CC" -DCMAKE_CROSSCOMPILING_EMULATOR="$CROSS_RUNNER" \
            -DCUHANDLE_LIBRARY="$1" -DCUDA_INCLUDE_DIR="$CUDA_INCLUDE_DIR" &&
        cmake --build "$folder" --parallel "$(nproc)" &&
        CUHANDLE_DRIVER=$2 ctest --test-dir "$folder" --output-on-failure --no-tests=error --parallel "$(nproc)"
}
