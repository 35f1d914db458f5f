"""``include_noise=False`` gives the deviation of the function, in every regressor."""

import numpy as np
import pytest
import statsmodels.api as sm
from helpers import assert_close

import kforward as kf

rng = np.random.default_rng(0)
X, QUERIES = rng.normal(size=(600, 2)), rng.normal(size=(5, 2))
y = X @ [1.0, -2.0] + 0.5 * rng.normal(size=600)


@pytest.mark.parametrize("model", [kf.ForwardRegressor(1e-9, k=0), kf.RollingRegressor(None)])
def test_a_linear_model_gives_the_standard_error_of_the_mean(model):
    expected = sm.OLS(y, sm.add_constant(X)).fit().get_prediction(sm.add_constant(QUERIES))
    found = model.fit(X, y).predict(QUERIES, return_std=True, include_noise=False)
    np.testing.assert_allclose(found, [expected.predicted_mean, expected.se_mean], rtol=0.01)


@pytest.mark.parametrize(
    "model",
    [
        kf.ForwardRegressor(),
        kf.EdRVFLRegressor(n_nodes=16, random_state=0),
        kf.SparseGPRegressor(16, random_state=0),
        kf.RollingRegressor(200),
        kf.StreamRegressor(random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_rows_and_snapshots_leave_the_noise_out(model):
    for each in (model.fit(X, y), model.snapshot()):
        mean, noisy = each.predict(QUERIES[:1], return_std=True)
        same, std = each.predict(QUERIES[:1], return_std=True, include_noise=False)
        assert_close(same, mean)
        assert 0 < std[0] < 0.6 * noisy[0]
        assert np.sqrt(noisy**2 - std**2) == pytest.approx(0.5, rel=0.25)
        assert_close(each.predict_one(QUERIES[0], True, include_noise=False), [mean[0], std[0]])
    with pytest.raises(ValueError, match="include_noise must be"):
        model.predict_one(QUERIES[0], True, include_noise="no")
