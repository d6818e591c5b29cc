"""The manual's samples that need another library."""

from support import manual_samples, run_python


def test_the_samples_run():
    # In one process, since importing PyTorch takes far longer than they do.
    run_python(
        "import sys\nfor sample in sys.argv[1:]: exec(sample, {})", *manual_samples(with_frameworks=True)
    )
