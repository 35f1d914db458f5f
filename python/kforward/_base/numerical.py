"""The core's numerical failure. It is apart from `errors`, which must load without NumPy."""

import numpy as np

from kforward._base.errors import InputError


class NumericalError(InputError, np.linalg.LinAlgError):
    """Rounding has made a result meaningless."""
