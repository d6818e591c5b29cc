"""Kernels, each as PTX for a GPU and as a function for the simulator."""

import ctypes

import cuhandle
from support import ON_SIMULATOR, REPOSITORY, call, driver


class Launch(ctypes.Structure):
    _fields_ = (("shape", ctypes.c_uint32 * 8), ("parameters", ctypes.POINTER(ctypes.c_void_p)))


# The simulator has their addresses for good.
registered = []


def simulate(name, word_count, body):
    """The kernel takes an address and 32-bit words. `body` gets the words, and a way to that memory."""

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(Launch))
    def run(launch):
        first, *words = launch.contents.parameters[: word_count + 1]
        address = ctypes.c_uint64.from_address(first)
        body(
            [ctypes.c_uint32.from_address(word).value for word in words],
            lambda count: driver.cuhsim_kernel_memory(launch, address, ctypes.c_size_t(4 * count)),
        )
        return 0

    if ON_SIMULATOR:
        driver.cuhsim_kernel_memory.restype = ctypes.POINTER(ctypes.c_uint32)
        registered.append(run)
        sizes = (ctypes.c_size_t * (word_count + 1))(8, *[4] * word_count)
        call("cuhsim_kernel_register", name.encode(), run, None, sizes, len(sizes))


def add_one():
    """The kernel add_one(uint32_t *values, uint32_t count)."""

    def body(words, memory):
        values = memory(words[0])
        for index in range(words[0]):
            values[index] += 1

    simulate("add_one", 1, body)
    return cuhandle.Library.from_file(REPOSITORY / "tests/common/kernels.ptx").kernel("add_one")


def store_words(count):
    """A kernel that takes an address and `count` 32-bit words, and stores them there."""

    def body(words, memory):
        stored = memory(count)
        for index, word in enumerate(words):
            stored[index] = word

    name = f"store_{count}_words"
    simulate(name, count, body)
    parameters = "".join(f", .param .u32 word{n}" for n in range(count))
    stores = "".join(f"ld.param.u32 %word, [word{n}]; st.u32 [%to+{4 * n}], %word;\n" for n in range(count))
    return cuhandle.Library(f""".version 7.0
        .target sm_52
        .address_size 64
        .visible .entry {name}(.param .u64 to{parameters}) {{
            .reg .u32 %word;
            .reg .u64 %to;
            ld.param.u64 %to, [to];
            {stores}
            ret;
        }}""").kernel(name)
