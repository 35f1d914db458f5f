"""Keeps the oracles to one thread."""

import pytest
from threadpoolctl import threadpool_limits


# BLAS and OpenMP threads spin while they wait, so workers that share their cores stall each other:
# an oracle's second can become forty. OMP_NUM_THREADS would cap kforward's own threads as well.
@pytest.fixture(autouse=True, scope="session")
def _oracles_on_one_thread():
    with threadpool_limits(1):
        yield
