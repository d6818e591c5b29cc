"""The manual's samples that need nothing but this package."""

import pytest
from support import manual_samples, run_python


@pytest.mark.parametrize("sample", manual_samples(with_frameworks=False), ids=lambda _: "page")
def test_a_sample_runs(sample):
    run_python(sample, CUHSIM_ON_VIOLATION="abort")
