"""The manual explains every key of the description, and every word that a key can have."""

import re
import unittest

from support import HEADER, described

PAGE = HEADER.parents[1] / "docs/api-description.md"
KEYS_WITH_WORDS = {
    "content",
    "count",
    "direction",
    "length_unit",
    "lifetime",
    "meaning",
    "ownership",
    "thread",
}


def terms_in(value):
    if isinstance(value, list):
        for element in value:
            yield from terms_in(element)
    elif isinstance(value, dict):
        for key, element in value.items():
            yield key
            yield from [element] if key in KEYS_WITH_WORDS else terms_in(element)


class Manual(unittest.TestCase):
    def test_every_term_is_explained(self):
        terms = set(terms_in(described()))
        self.assertLessEqual({"format_version", "result_length", "until_replaced"}, terms)
        explained = set(re.findall(r'[`"](\w+)(?=[`"])', PAGE.read_text()))
        self.assertEqual(terms - explained, set())
