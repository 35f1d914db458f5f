"""The core reads its options once, and refuses any that it does not know."""

import numpy as np
import pytest
from helpers import assert_close, linear_data

from kforward._base.core import native

RIDGE = {
    **{"n_features": 3, "n_outputs": 1, "classifier": False, "batch_size": 1},
    **{"alpha": 2.0, "k": 0.0, "bayes_scale": 1.0, "bayes_jitter": 1e-5},
    **{"forgetting_factor": 1.0, "fit_intercept": False, "solver": "sqrt"},
}
MISTAKES = [("batchsize", 4), ("solver", "woodbery"), ("k", "bayesian"), ("alpha", "evidence")]


def test_known_options_make_their_model():
    X, y = linear_data(50, 3)
    model = native.Model(RIDGE)
    model.learn(X, y[:, None], None, [])
    expected = np.linalg.solve(X.T @ X + 2 * np.eye(3), X.T @ y)
    assert_close(model.describe("coefficients")[0][:, 0], expected)


@pytest.mark.parametrize(("name", "value"), MISTAKES)
def test_an_unknown_name_or_word_is_refused(name, value):
    with pytest.raises(ValueError, match=f"The option {name} is unknown"):
        native.Model(RIDGE | {name: value})
    with pytest.raises(ValueError, match=f"The option {name} is unknown"):
        native.Model(RIDGE).configure(RIDGE | {name: value})
