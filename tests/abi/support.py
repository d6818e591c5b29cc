"""What the tests of the description share. scripts/checks/api sets the environment."""

import json
import os
from pathlib import Path

HEADER = Path(__file__).resolve().parents[2] / "include/cuhandle.h"
LIBRARY = Path(os.environ["CUHANDLE_LIBRARY"])
CUDA_HEADER = Path(os.environ["CUDA_INCLUDE_DIR"], "cuda.h")


def described():
    return json.loads(HEADER.with_suffix(".json").read_text())


def find(items, name):
    return next(item for item in items if item["name"] == name)
