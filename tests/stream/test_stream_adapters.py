"""The stream estimators in river, and their picture."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from river import evaluate, metrics
from streams import mae, shop, shop_classes

import kforward as kf


def test_river_scores_raw_dicts_as_prequential_does():
    X, y = shop(100)
    # An absent key is a gap.
    rows = [{k: v for k, v in x.items() if v == v} for x in X.to_dict("records")]
    estimator = kf.StreamRegressor(time="at", delay=2, random_state=0)
    model = kf.river.Regressor(estimator, features=list(X))
    score = evaluate.progressive_val_score(zip(rows, y, strict=True), model, metrics.MAE())
    assert score.get() == pytest.approx(mae(estimator.prequential(X, y), y))
    assert_allclose(model.predict_many(X[:5].assign(more=1)), estimator.predict(X[:5]))


def test_a_river_classifier_takes_frames_and_refuses_new_keys():
    X, y = shop_classes(60)
    X = X[sorted(X)]
    estimator = kf.StreamClassifier(random_state=0)
    model, x = kf.river.Classifier(estimator), X.iloc[-1].to_dict()
    assert (model.predict_one(x), model.predict_proba_one(x)) == (None, {})
    assert model.predict_many(X[:2]).isna().all()
    model.learn_many(X, y)
    with pytest.raises(ValueError, match=r"new keys \['wind'\]"):
        model.learn_one({**x, "wind": 3}, "low")
    with pytest.raises(ValueError, match="column 'heat'"):
        model.learn_one({**x, "heat": "warm"}, "low")
    assert model.predict_proba_one({**x, "wind": 3}) == estimator.fit(X, y).predict_proba_one(x)
    assert_array_equal(model.predict_proba_many(X[:3]), estimator.predict_proba(X[:3]))


def test_the_picture_shows_the_last_rows_and_marks_the_misses():
    centre, y = np.arange(6.0), [0, 1, 2, 3.2, np.nan, 99999]
    days = [f"2024-01-0{day}" for day in range(1, 7)]
    upper = np.r_[np.inf, np.inf, np.inf, centre[3:] + 1]
    ax = kf.plot.forecast(centre, centre - 1, upper, y=y, time=days, last=4, ax=Figure().gca())
    lines = {line.get_label(): line for line in ax.lines}
    assert_array_equal(lines["forecast"].get_ydata(), centre[2:])
    assert_array_equal(lines["real"].get_ydata(), [2, 3.2, np.nan])
    assert lines["outside the band"].get_xdata() == [np.datetime64("2024-01-06")]
    assert ax.get_ylim()[1] < 20
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == (2, 6)
    with pytest.raises(ValueError, match="y has the shape"):
        kf.plot.forecast(centre, y=y[:3])
