"""A notebook shows a model at once, whatever state it is in."""

import pytest
from helpers import class_data
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr

import kforward as kf

X, y = class_data(40)


def test_a_model_is_shown_while_a_parameter_has_a_value_that_it_cannot_take():
    model = kf.EdRVFLClassifier(n_nodes=8).fit(X, y).set_params(n_nodes=32)
    for shown in (model, make_pipeline(model)):
        assert "n_nodes=32" in estimator_html_repr(shown)
    assert "n_nodes=32" in model._repr_mimebundle_()["text/html"]
    assert "coef_" in dir(model)


@pytest.mark.parametrize(
    "name", [name for name in kf.__all__ if name[0].isupper() and name != "Forecaster"]
)
def test_showing_a_model_solves_nothing(name, monkeypatch):
    kind, asked = getattr(kf, name), []
    model = kind(**{"n_nodes": 16} if "n_nodes" in kind().get_params() else {}).partial_fit(X, y)
    monkeypatch.setattr(kind, "_describe", lambda self, what: asked.append(what))
    assert name in estimator_html_repr(model)
    assert "n_samples_seen_" in dir(model)
    assert asked == []


def test_a_forecaster_is_shown_without_forecasting(monkeypatch):
    model, asked = kf.Forecaster(3).fit(X[:, 0]), []
    for name in ("forecast", "report"):
        monkeypatch.setattr(kf.Forecaster, name, lambda self, name=name: asked.append(name))
    assert "horizon=3" in estimator_html_repr(model)
    assert "seasons_" in dir(model)
    assert asked == []
