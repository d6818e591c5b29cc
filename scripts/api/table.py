"""Looks things up in meanings.toml, and knows which of its entries nothing has used."""

from __future__ import annotations

import tomllib
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from c_header import ApiError, Json

PATH = Path(__file__).with_name("meanings.toml")


def load() -> Json:
    return tomllib.loads(PATH.read_text())


class Rules:
    """Answers by pattern. A pattern with no wildcard wins, and the others must not disagree."""

    def __init__(self, section: str, rules: Iterable[tuple[str, Any]]) -> None:
        self.section = section
        self.rules = list(rules)
        self.unused = {pattern for pattern, _ in self.rules}

    def get(self, place: str) -> Any:
        matches = [rule for rule in self.rules if rule[0] == place]
        matches = matches or [rule for rule in self.rules if fnmatchcase(place, rule[0])]
        if any(answer != matches[0][1] for _, answer in matches):
            patterns = " and ".join(pattern for pattern, _ in matches)
            raise ApiError(f"{place}: {patterns} disagree about it in {PATH.name}")
        self.unused -= {pattern for pattern, _ in matches}
        return matches[0][1] if matches else None

    def require(self, place: str) -> Any:
        if (answer := self.get(place)) is None:
            raise ApiError(f"{place}: scripts/api/{PATH.name} needs an entry for it in {self.section}")
        return answer

    def check_all_used(self) -> None:
        if self.unused:
            raise ApiError(f"{min(self.unused)}: nothing uses this entry in {self.section} of {PATH.name}")
