import gc

import cuhandle
import pytest
import support


@pytest.fixture
def context():
    with cuhandle.Context.primary() as context:
        yield context


@pytest.fixture
def stream(context):
    with cuhandle.Stream(context) as stream:
        yield stream


@pytest.fixture
def manual_collection():
    gc.disable()
    yield
    gc.enable()


@pytest.fixture(autouse=True)
def leaves_nothing_behind(capfd):
    yield
    support.settle_until(lambda: cuhandle.live_count(cuhandle.Buffer) == 0)
    assert "cuhandle:" not in capfd.readouterr().err
    if support.ON_SIMULATOR:
        support.driver.cuhsim_settle()
        violations = support.driver.cuhsim_violation_count(0)
        support.driver.cuhsim_violations_clear()
        assert violations == 0
