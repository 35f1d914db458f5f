"""Run each from the repository's root, as in ``python -m benchmarks.models.drift``."""

import os
import sys
from pathlib import Path

# These pin OpenBLAS to an older processor's kernels, which would slow the peers and flatter us.
# They are read when NumPy is imported, which is after this.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
if wanted := os.environ.get("BENCHMARK_CORETYPE"):  # A benchmark that holds both sides back.
    os.environ["OPENBLAS_CORETYPE"] = wanted

# The tests' reader of the data sets, and their independent answers.
sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "support"))
