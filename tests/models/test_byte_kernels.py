"""Each kernel for bytes against NumPy's 64-bit integers."""

import importlib

import numpy as np
import pytest

from kforward._base.core import available_instruction_sets

CORES = [importlib.import_module(f"kforward._core_{name}") for name in available_instruction_sets()]
KERNELS = [
    pytest.param(core, number, id=f"{core.__name__[15:]}-{name}")
    for core in CORES
    for number, name in enumerate(core.byte_kernels())
]


def test_every_kernel_that_the_processor_can_run_is_offered():
    inside = "numpy.core" if np.__version__ < "2" else "numpy._core"
    has = importlib.import_module(f"{inside}._multiarray_umath").__cpu_features__
    runnable = {"avx512": has["AVX512_SKX"], "avx2": has["AVX2"] and has["FMA3"], "baseline": True}
    assert CORES[-1].instruction_sets() == [name for name in runnable if runnable[name]]
    if available_instruction_sets()[0] == "avx512":
        assert ("vnni" in CORES[0].byte_kernels()) == has["AVX512VNNI"]


def check(core, kernel, added, removed):
    expected = added.T @ added - removed.T @ removed
    actual = core.byte_squares(kernel, added.astype(float), removed.astype(float))[0]
    np.testing.assert_array_equal(actual.astype(np.int64), expected[np.triu_indices(len(expected))])
    return expected


@pytest.mark.parametrize(("core", "kernel"), KERNELS)
@pytest.mark.parametrize(("rows", "width"), [(1, 1), (3, 7), (6, 32), (1031, 33), (37, 421)])
def test_any_shape(core, kernel, rows, width):
    values = np.random.default_rng(0).integers(-127, 128, (rows + 5, width))
    check(core, kernel, values[:rows], values[rows:])


@pytest.mark.parametrize(("core", "kernel"), KERNELS)
def test_past_the_overflow_of_32_bits(core, kernel):
    values = np.tile([127, -127, 126, 0], (300_000, 1))
    values[:, 3] = np.random.default_rng(0).integers(-127, 128, len(values))
    expected = check(core, kernel, values, values[:1000])
    assert expected.max() > 2**32
    assert expected.min() < -(2**32)
    check(core, kernel, values[:1000], values[:140_000])


@pytest.mark.parametrize(("core", "kernel"), KERNELS)
@pytest.mark.parametrize("rows", [64, 77, 1100])
@pytest.mark.parametrize("spread", [3, 8, 40])
def test_wide_rows_of_squares_whose_short_sums_never_sometimes_or_often_overflow(
    core, kernel, rows, spread
):
    values = spread * np.random.default_rng(0).standard_normal((rows, 1030)) ** 2
    values = np.minimum(values, 254).round() - 127
    if spread == 8:  # Both sums of one pair wrap, in the last column too.
        values[:8] = -127
        values[np.ix_([1, 5], [3, 1029])] = [[100, 20], [-10, 126]]
        values[32:64, 40:42] = -20  # No byte is large, but their sums pass 16 bits.
    check(core, kernel, values, values[:3])
