# shellcheck shell=bash
# For other scripts to source: gets the tools that a machine lacks, without root, into target/tools.

PROJECT_DIR=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Checkouts may share the folder through a link, and some tools record where they were installed.
TOOLS_DIR=$(realpath --canonicalize-missing "$PROJECT_DIR/target/tools")

has_pip() { python3 -c 'import pip' 2>/dev/null; }

can_build_wheel() {
    python3 -c 'import ensurepip, os, sys, sysconfig
sys.exit(sys.version_info < (3, 11) or not os.path.exists(sysconfig.get_path("include") + "/Python.h"))' 2>/dev/null
}

# install_wheel NAME VERSION: unpacks a wheel from PyPI, once, and prints its folder.
install_wheel() {
    local folder=$TOOLS_DIR/$1-$2
    if [[ ! -d $folder ]]; then
        echo "Getting $1 $2" >&2
        rm -rf "$folder.partial"
        PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check --no-deps --only-binary=:all: \
            --target "$folder.partial" "$1==$2" >&2 || return
        mv "$folder.partial" "$folder" || return
    fi
    echo "$folder"
}

# Puts cmake, ctest and cpack on the PATH. Where there is no make, CMake uses Ninja.
need_cmake() {
    local folder
    if ! command -v make >/dev/null; then
        export CMAKE_GENERATOR=Ninja
        if ! command -v ninja >/dev/null; then
            folder=$(install_wheel ninja 1.13.0) || return
            export PATH=$folder/bin:$PATH
        fi
    fi
    command -v cmake >/dev/null && return
    folder=$(install_wheel cmake 3.31.6) || return
    export PATH=$folder/cmake/data/bin:$PATH
}

# Exports CUDA_INCLUDE_DIR, a folder with cuda.h.
need_cuda_headers() {
    local folder
    [[ -n ${CUDA_INCLUDE_DIR:-} ]] && return
    folder=$(install_wheel nvidia-cuda-runtime 13.0.96) || return
    export CUDA_INCLUDE_DIR=$folder/nvidia/cu13/include
}

# need_program NAME VERSION: puts a program on the PATH, from the conda-forge package of the same name.
need_program() {
    local folder=$TOOLS_DIR/$1-$2
    command -v "$1" >/dev/null && return
    if [[ ! -x $folder/bin/$1 ]]; then
        command -v micromamba >/dev/null || { echo "Install $1, or micromamba to get it with" >&2; return 1; }
        echo "Getting $1 $2" >&2
        micromamba create --yes --quiet --prefix "$folder" --channel conda-forge "$1=$2" >&2 || return
    fi
    export PATH=$PATH:$folder/bin
}

has_gpu() {
    python3 -c 'import ctypes, sys; sys.exit(ctypes.CDLL("libcuda.so.1").cuInit(0) != 0)' 2>/dev/null
}

# Exports CUHANDLE_DRIVER, unless it is set: the real driver if there is a GPU, else the built simulator.
choose_driver() {
    if [[ -n ${CUHANDLE_DRIVER:-} ]]; then
        echo "Using the driver $CUHANDLE_DRIVER"
    elif has_gpu; then
        echo "Using the real driver"
        export CUHANDLE_DRIVER=libcuda.so.1
    elif [[ ${CUHANDLE_REQUIRE_GPU:-} == 1 ]]; then
        echo "CUHANDLE_REQUIRE_GPU is set, and there is no GPU" >&2
        return 1
    else
        echo "There is no GPU, so using the simulated driver"
        export CUHANDLE_DRIVER=$PROJECT_DIR/target/release/libcuhandle_sim.so
    fi
}

# build_c_examples LIBRARY FOLDER: builds c_examples/ against that libcuhandle.so.
build_c_examples() {
    need_cmake && need_cuda_headers &&
        cmake -S "$PROJECT_DIR/c_examples" -B "$2" --log-level=WARNING -DCMAKE_RULE_MESSAGES=OFF \
            -DCUHANDLE_LIBRARY="$1" -DCUDA_INCLUDE_DIR="$CUDA_INCLUDE_DIR" &&
        cmake --build "$2" --parallel "$(nproc)"
}
