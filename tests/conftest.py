import pytest
from hypothesis import settings

from leastwise.dataset.reader import Reader
from leastwise.numerics.kernels.jit import python_allowance

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _one_form():
    """NumPy and the kernels differ in last bits, so the process goes over to kernels between tests, not within one."""
    reserve = 5.0 if python_allowance.seconds else 0.0
    python_allowance.seconds += reserve
    yield
    python_allowance.seconds = max(python_allowance.seconds - reserve, 0.0)


@pytest.fixture
def batch_rows(monkeypatch):
    """Call it with a size to make every pass work on batches that small."""

    def set_size(size):
        monkeypatch.setattr(Reader, "batch_rows", size)
        monkeypatch.setattr(Reader, "long_batch_rows", size)

    return set_size
