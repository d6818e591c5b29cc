"""Shows that the checks of the API fail when they should. scripts/checks/api runs it."""

import re
import unittest

import abi
import agree
import c_header
import contract
from spelling import spell
from support import CUDA_HEADER, HEADER, LIBRARY, described, find


def edited(section, name, edit):
    api = described()
    if edit is None:
        api[section].remove(find(api[section], name))
    else:
        edit(find(api[section], name))
    return api


def new_field(offset, size):
    def edit(struct):
        struct["fields"].append({"name": "extra", "type": "uint32_t", "offset": offset, "size": 4})
        struct["size"] = size

    return edit


# Each is a section, an item, and an edit of it, or None to remove it.
CHANGES = [
    ("functions", "cuh_flush", None),
    ("functions", "cuh_flush", lambda f: f["parameters"][0].update(type="int32_t")),
    ("functions", "cuh_flush", lambda f: f["parameters"].clear()),
    ("functions", "cuh_flush", lambda f: f.update(returns="void")),
    ("constants", "CUH_ERROR_TIMEOUT", None),
    ("constants", "CUH_ERROR_TIMEOUT", lambda c: c.update(value=-99)),
    ("aliases", "cuh_status", lambda a: a.update(type="int64_t")),
    ("handles", "cuh_stream", None),
    ("callbacks", "cuh_operation", lambda c: c.update(returns="void")),
    ("structs", "cuh_uuid", None),
    ("structs", "cuh_uuid", new_field(offset=16, size=20)),
    ("structs", "cuh_launch_config", lambda s: s["fields"][1].update(offset=12)),
    ("structs", "cuh_launch_config", lambda s: find(s["fields"], "flags").update(type="float")),
    ("structs", "cuh_launch_config", lambda s: s.update(size=8)),
    ("structs", "cuh_pool_options", lambda s: new_field(offset=12, size=s["size"])(s)),
]


class Baseline(unittest.TestCase):
    def breaks(self, api):
        return "\n".join(abi.breaks(abi.baseline_of(described()), api))

    def test_every_removal_and_change_is_a_break(self):
        for number, (section, name, edit) in enumerate(CHANGES):
            with self.subTest(number=number, name=name):
                self.assertIn(name, self.breaks(edited(section, name, edit)))

    def test_a_change_of_ownership_is_a_break(self):
        for name, ownership in [("cuh_release", "borrowed"), ("cuh_event_record", "consumed")]:
            api = described()
            find(api["functions"], name)["parameters"][0]["ownership"] = ownership
            self.assertIn(f"{name} parameter 1", self.breaks(api))

    def test_additions_are_allowed(self):
        api = edited("structs", "cuh_pool_options", lambda s: new_field(s["size"], s["size"] + 8)(s))
        api["functions"].append(find(api["functions"], "cuh_release") | {"name": "cuh_new"})
        api["constants"].append({"name": "CUH_NEW", "value": 1})
        find(api["constants"], "CUH_VERSION_MINOR")["value"] += 1
        find(api["functions"], "cuh_flush")["parameters"][0]["name"] = "renamed"
        self.assertEqual(self.breaks(api), "")


class Agreement(unittest.TestCase):
    def test_every_wrong_description_is_caught(self):
        for number, (section, name, edit) in enumerate(CHANGES):
            with self.subTest(number=number, name=name):
                problems = agree.disagreements(edited(section, name, edit), HEADER, LIBRARY)
                self.assertIn(name, "\n".join(problems))

    def test_another_library_is_caught(self):
        problems = list(agree.disagreements(described(), HEADER, LIBRARY.with_name("libcuhandle_sim.so")))
        self.assertIn("cuh_flush is described, but is not in the library", problems)
        self.assertIn("cuInit is in the library, but is not described", problems)

    def test_a_number_that_is_not_the_drivers_is_caught(self):
        self.assertEqual(list(agree.disagreements_with_cuda(described(), CUDA_HEADER)), [])
        for ours, theirs in [
            ("CUH_CUDA_ERROR_NOT_READY", "CUDA_ERROR_NOT_READY"),
            ("CUH_KERNEL_ATTRIBUTE_NUM_REGS", "CU_FUNC_ATTRIBUTE_NUM_REGS"),
            ("CUH_HOST_REGISTER_READ_ONLY", "CU_MEMHOSTREGISTER_READ_ONLY"),
            ("CUH_FORMAT_F16", "CU_AD_FORMAT_HALF"),
        ]:
            api = edited("constants", ours, lambda c: c.update(value=c["value"] + 1))
            self.assertIn(theirs, "".join(agree.disagreements_with_cuda(api, CUDA_HEADER)))

    def test_every_handle_type_has_a_cpp_class(self):
        api = described()
        values = {constant["name"]: constant["value"] for constant in api["constants"]}
        source = (HEADER.parent / "cuhandle/reference.hpp").read_text()
        classes = re.findall(r"CUH_FAMILY\(\w+, (cuh_\w+), (\w+)\)", source)
        self.assertEqual(
            {name: values[kind] for name, kind in classes},
            {handle["name"]: handle["kind"] for handle in api["handles"]},
        )


class Generator(unittest.TestCase):
    def test_declarations_survive_a_round_trip(self):
        for text in ["const char *const *x", "uint8_t x[2][3]", "void *(*x)(void (*)(int32_t), size_t)"]:
            (item,) = c_header.declarations(f"typedef {text};")
            self.assertEqual(spell(item.type, {"opaque_structs": []}, item.name), text)

    def test_a_bad_doc_comment_is_refused(self):
        for doc, complaint in [
            ("Waits: no.\nFails: never.", "`Owns:`"),
            ("Owns: nothing.\nFails: never.", "`Waits:`"),
            ("Owns: nothing.\nWaits: no.", "`Fails:`"),
            ("Owns: nothing.\nWaits: perhaps.\nFails: never.", "yes or no"),
            ("Optional: `typo`.\nOwns: nothing.\nWaits: no.\nFails: never.", "`typo`"),
            ("Owns: takes `typo` over.\nWaits: no.\nFails: never.", "`typo`"),
        ]:
            with self.subTest(doc), self.assertRaisesRegex(c_header.ApiError, complaint):
                contract.describe_function(doc, {"returns": "void", "parameters": []}, set(), {})

    def test_contracts(self):
        functions = described()["functions"]
        for function, parameter, expected in [
            ("cuh_stream_create", "context", {"direction": "in", "ownership": "borrowed", "nullable": False}),
            ("cuh_stream_create", "out", {"direction": "out", "ownership": "new_reference"}),
            ("cuh_stream_adopt", "raw", {"direction": "in", "ownership": "adopted"}),
            ("cuh_stream_raw", "out", {"direction": "out", "ownership": "borrowed"}),
            ("cuh_stream_hold", "handle", {"ownership": "borrowed"}),
            ("cuh_device_ptr_adopt", "address", {"ownership": "adopted"}),
            ("cuh_dlpack_import", "tensor", {"ownership": "adopted", "even_on_failure": True}),
            ("cuh_torch_free", "pointer", {"ownership": "adopted", "even_on_failure": None}),
            ("cuh_pool_export", "out_fd", {"direction": "out", "ownership": "owned"}),
            ("cuh_graph_nodes", "out_nodes", {"ownership": "new_reference", "length": "capacity"}),
            ("cuh_device_ptr_release_on", "ptr", {"ownership": "consumed"}),
            ("cuh_device_ptr_read", "to", {"direction": "out", "length": "size"}),
            ("cuh_context_current", "out", {"nullable": False, "result_nullable": True}),
            ("cuh_kernel_launch", "uses", {"length": "use_count", "nullable_if": "`use_count` is 0"}),
            ("cuh_release", "handle", {"ownership": "consumed", "nullable": True}),
        ]:
            found = find(find(functions, function)["parameters"], parameter)
            self.assertEqual({key: found.get(key) for key in expected}, expected, function)
        self.assertEqual(find(functions, "cuh_torch_alloc")["result_ownership"], "owned")
        self.assertEqual(find(functions, "cuh_status_name")["result_ownership"], "borrowed")
        for name, expected in [
            ("cuh_release", (False, True)),
            ("cuh_retain", (False, False)),
            ("cuh_flush", (True, True)),
        ]:
            function = find(functions, name)
            self.assertEqual((function["may_wait"], function["may_call_back"]), expected)
