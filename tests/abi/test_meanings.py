"""The description says what things mean, and cannot be made while something lacks a meaning."""

import copy
import unittest

import describe
import table
import versions
from c_header import ApiError
from support import HEADER, described, find

DECLARATIONS = describe.describe_declarations(HEADER)
POINTER = {"pointer": "void", "const": False}


def generated(edit):
    """The description after `edit` has changed the declarations or the table."""
    api, meanings = copy.deepcopy(DECLARATIONS), table.load()
    edit(api, meanings)
    return describe.add_meanings(api, HEADER.read_text(), meanings, described())


def parameter(name, type_, **more):
    added = {"name": name, "type": type_, "direction": "in", **more}
    return lambda api, _: find(api["functions"], "cuh_flush")["parameters"].append(added)


def field(name, type_):
    added = {"name": name, "type": type_, "doc": ""}
    return lambda api, _: find(api["structs"], "cuh_pool_options")["fields"].append(added)


def constant(name, value, module="pool"):
    return lambda api, _: api["constants"].append({"name": name, "value": value, "module": module, "doc": ""})


def fails(text):
    return lambda api, _: find(api["functions"], "cuh_flush")["notes"].update(fails=text)


class Completeness(unittest.TestCase):
    def test_what_lacks_a_meaning_is_refused(self):
        callback = {"thread": "any", "count": "many", "lifetime": "call"}

        def callback_without_user(api, meanings):
            parameter("done", "cuh_callback")(api, meanings)
            meanings["callbacks"]["cuh_flush.done"] = callback

        for edit, complaint in [
            (parameter("flags", "uint32_t"), r"cuh_flush\.flags.*\[integers\]"),
            (parameter("done", "cuh_callback"), r"cuh_flush\.done.*\[callbacks\]"),
            (callback_without_user, "needs a `user`"),
            (parameter("memory", POINTER, length="timeout_ms"), r"cuh_flush\.memory.*\[pointers\]"),
            (field("mode", "int32_t"), r"cuh_pool_options\.mode.*\[integers\]"),
            (field("owner", "cuh_handle"), r"cuh_pool_options\.owner.*\[nullable_fields\]"),
            (constant("CUH_STRAY", 1), "CUH_STRAY.*needs a group"),
            (constant("CUH_POOL_BOTH", 3), "CUH_POOL_BOTH.*not one bit"),
            (constant("CUH_POOL_COPIED", 8, "cuda_values"), r"CUH_POOL_COPIED.*\[cuda_names\]"),
            (fails("CUDA_ERROR_TYPO."), "CUDA_ERROR_TYPO"),
            (fails("as cuh_typo does."), "cuh_typo"),
            (fails("as cuh_flush does."), "refers to cuh_flush"),
            (fails("CUH_ERROR_UNSUPPORTED before CUDA 12.4."), "cuh_flush.*disagree about the CUDA version"),
            (lambda _, meanings: meanings["integers"]["count"].append("cuh_gone.n"), "nothing uses"),
            (lambda _, meanings: meanings["integers"]["count"].append("*.timeout_*"), "disagree"),
            (lambda _, meanings: meanings["needed_by"].pop("cuGreenCtxCreate"), "cuGreenCtxCreate"),
            (lambda _, meanings: meanings["needed_by"]["cuGreenCtxCreate"].append("cuh_gone"), "cuh_gone"),
        ]:
            with self.subTest(complaint), self.assertRaisesRegex(ApiError, complaint):
                generated(edit)

    def test_only_a_new_function_gets_the_present_version(self):
        def release(api, _):
            api["version"] = "0.2.0"
            api["functions"].append(copy.deepcopy(find(api["functions"], "cuh_flush")) | {"name": "cuh_new"})

        functions = generated(release)["functions"]
        since = {name: find(functions, name)["since"] for name in ("cuh_flush", "cuh_host_wait", "cuh_new")}
        self.assertEqual(since, {"cuh_flush": "0.1.0", "cuh_host_wait": "0.1.2", "cuh_new": "0.2.0"})

    def test_no_newer_entry_point_is_overlooked(self):
        source = "".join(path.read_text() for path in versions.DRIVER_API.glob("*.rs"))
        newer = sum(source.count(f") = {version};") for version in range(12010, 20000, 10))
        self.assertEqual(len(versions.newer_entry_points()), newer)


class Facts(unittest.TestCase):
    def assert_has(self, item, expected):
        self.assertEqual({key: item.get(key) for key in expected}, expected, item["name"])

    def test_parameters_and_fields(self):
        api = described()
        work = {"thread": "caller", "count": "at_most_once", "lifetime": "call", "user": "user"}
        for place, expected in {
            "cuh_stream_create.flags": {"meaning": "flags", "enum": "stream_flags"},
            "cuh_graph_node_type.out": {"meaning": "enum", "enum": "node_type"},
            "cuh_stream_query.out_done": {"meaning": "boolean"},
            "cuh_stream_submit.work": {"callback": work},
            "cuh_stream_submit.uses": {"content": "array", "length_unit": "elements"},
            "cuh_device_ptr_write.from": {"content": "bytes", "lifetime": "call"},
            "cuh_device_ptr_write.size": {"meaning": "length", "length_of": ["from"]},
            "cuh_device_ptr_register_host.pointer": {"lifetime": "keep_alive", "keep_alive": "keep_alive"},
            "cuh_torch_free.size": {"meaning": "bytes"},
            "cuh_device_name.buffer": {"content": "text", "total": "out_length"},
            "cuh_graph_nodes.out_nodes": {"total": "out_count", "written": None},
            "cuh_host_poll.tokens": {"total": None, "written": "out_count", "meaning": "token"},
            "cuh_linker_complete.out_code": {"result_length": "out_size", "valid_while": "linker"},
            "cuh_allocator.allocate": {"nullable": False},
            "cuh_allocator.keep_alive": {"nullable": True, "ownership": "borrowed"},
            "cuh_tensor_layout.shape": {"length": "dimensions"},
        }.items():
            owner, name = place.split(".")
            owner = find(api["functions"] + api["structs"], owner)
            self.assert_has(find(owner.get("parameters") or owner["fields"], name), expected)

    def test_functions(self):
        functions = described()["functions"]
        inherited = ["CUH_CUDA_ERROR_FILE_NOT_FOUND", "CUH_CUDA_ERROR_INVALID_IMAGE"]
        for name, expected in {
            "cuh_graph_nodes": {"class": "cuh_graph", "method": "nodes", "receiver": "graph"},
            "cuh_graph_node_graph": {"class": "cuh_graph_node", "method": "graph", "receiver": "node"},
            "cuh_device_ptr_alloc": {"class": "cuh_device_ptr", "receiver": None},
            "cuh_context_set_current": {"class": "cuh_context", "receiver": None},
            "cuh_device_count": {"class": None, "method": "device_count"},
            "cuh_library_load_file": {"statuses": inherited},
            "cuh_retain": {"statuses": ["CUH_ERROR_INVALID_HANDLE", "CUH_ERROR_TOO_MANY_HANDLES"]},
            "cuh_torch_alloc": {"statuses": None, "result": {"content": "address"}},
        }.items():
            self.assert_has(find(functions, name), expected)

    def test_a_constant_is_in_the_group_with_the_longest_prefix(self):
        constants = described()["constants"]
        for name, group in {
            "CUH_POOL_CACHED": "pool_flags",
            "CUH_POOL_ATTR_USED_MEM_HIGH": "pool_attribute",
            "CUH_DEVICE_ACCESSIBLE": "accessibility",
            "CUH_TENSOR_MAX_DIMENSIONS": None,
        }.items():
            self.assert_has(find(constants, name), {"enum": group})
