"""On a simulated driver of each version, a call works just if its `cuda_version` says so."""

import ctypes
import json
import os
import subprocess
import sys
import unittest

from support import LIBRARY, described

PTX = b".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry nop() { ret; }\n"


def statuses():
    """Makes each call that needs more than CUDA 12.0, and the older calls that give it its arguments."""
    library, found = ctypes.CDLL(str(LIBRARY)), {}

    def call(name, *arguments, outputs=1):
        out = ctypes.c_uint64()
        words = [a if isinstance(a, bytes) else ctypes.c_uint64(a) for a in arguments]
        found[name] = getattr(library, name)(*words, *[ctypes.byref(out)] * outputs)
        return out.value

    context = call("cuh_context_primary", 0)
    kernel = call("cuh_library_kernel", call("cuh_library_load", PTX, len(PTX), 0, 0), b"nop")
    call("cuh_kernel_parameters", kernel, context, 0, 0)

    call("cuh_context_sm_count", context)
    call("cuh_context_raw_green", context)
    call("cuh_device_sm_partitions", 0, 8, outputs=2)
    green = call("cuh_context_create_green", 0, 8, 0)
    # A driver without green contexts is never shown the value.
    raw = call("cuh_context_raw_green", green) if green else 8
    call("cuh_context_borrow_green", raw, 0)
    call("cuh_context_adopt_green", raw)

    graph, stream = call("cuh_graph_create", context), call("cuh_stream_create", context, 1, 0)
    node = call("cuh_graph_add_conditional", graph, 0, 0, call("cuh_graph_create_condition", graph, 0), 0, 1)
    call("cuh_graph_node_body", node, 0)
    condition = call("cuh_graph_create_condition", graph, 0)
    call("cuh_stream_begin_capture_into", stream, graph, 0, 0, 2, outputs=0)
    call("cuh_stream_capture_conditional", stream, condition, 0, 1)
    call("cuh_stream_cancel_capture", stream, outputs=0)
    return found


class CudaVersions(unittest.TestCase):
    def test_a_call_works_from_its_version_on(self):
        needs = {function["name"]: function["cuda_version"] for function in described()["functions"]}
        newer = {name for name, version in needs.items() if version > 12000}
        for version in range(12000, max(needs.values()) + 10, 10):
            driver = {
                "CUHANDLE_DRIVER": str(LIBRARY.with_name("libcuhandle_sim.so")),
                "CUHSIM_DRIVER_VERSION": str(version),
            }
            found = json.loads(subprocess.check_output([sys.executable, __file__], env=os.environ | driver))
            self.assertLessEqual(newer, found.keys())
            worked = {name: status == 0 for name, status in found.items()}
            self.assertEqual(worked, {name: version >= needs[name] for name in found}, version)


if __name__ == "__main__":
    print(json.dumps(statuses()))
