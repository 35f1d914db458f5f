"""scikit-learn's estimator contract."""

import doctest
import pickle

import numpy as np
import pytest
from helpers import assert_close, class_data, linear_data
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import kforward as kf
from kforward import _embeddings, _linear, _networks

SMALL = {"n_layers": 2, "n_nodes": 32, "random_state": 0}
ORDER_FREE = [
    kf.ForwardRegressor(k=0.5),
    kf.ForwardClassifier(k=0.5),
    kf.EdRVFLRegressor(0.1, k=0.5, input_scale=None, **SMALL),
    kf.EdRVFLClassifier(0.1, k=0.5, input_scale=None, **SMALL),
]
ORDERED = [
    kf.ForwardRegressor(),
    kf.ForwardRegressor(k="bayes", solver="woodbury"),
    kf.ForwardRegressor(forgetting_factor="auto"),
    kf.ForwardClassifier(),
    kf.EdRVFLRegressor(**SMALL),
    kf.EdRVFLClassifier(**SMALL),
    kf.EdRVFLClassifier(**SMALL, precision="int8", decoder="cosine"),
    kf.EmbeddingClassifier(128, random_state=0),
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@parametrize_with_checks(ORDER_FREE + ORDERED)
def test_estimator_checks(estimator, check):
    if getattr(estimator, "k", None) != 0.5 and "check_sample_weight_equivalence" in repr(check):
        pytest.skip("this check shuffles the rows, and these settings depend on their order")
    check(estimator)


def test_in_a_pipeline_and_a_search():
    X, y = linear_data()
    grid = [0.01, 1e4]
    ours = make_pipeline(StandardScaler(), kf.ForwardRegressor(k=0))
    ours = GridSearchCV(ours, {"forwardregressor__alpha": grid}).fit(X, y)
    theirs = GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": grid}).fit(
        X, y
    )
    assert_close(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert_close(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("estimator", ORDER_FREE + ORDERED, ids=repr)
@pytest.mark.parametrize("stop", [1, 70])
def test_a_pickled_model_goes_on_bit_for_bit(estimator, stop):
    X, y = class_data(150)
    model = clone(estimator).partial_fit(X[:stop], y[:stop])
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(
        copy.prequential(X[stop:], y[stop:]), model.prequential(X[stop:], y[stop:])
    )
    np.testing.assert_array_equal(copy.coef_, model.coef_)
    assert not hasattr(clone(model), "coef_")


@pytest.mark.parametrize("module", [_embeddings, _linear, _networks])
def test_docstring_examples(module):
    result = doctest.testmod(module)
    assert result.attempted > 0
    assert result.failed == 0
