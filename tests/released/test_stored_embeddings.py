"""Version 0.2.0 saved an embedding's layer unrounded, kept no rows, and weighed rows by class."""

import numpy as np
import pin
import pytest
from embedding_oracle import expected_scores
from helpers import assert_close
from sklearn.base import clone

import kforward as kf

FOLDER = pin.RELEASES / "0.2.0"
X, LABELS = pin.data("labels")


@pytest.mark.parametrize("name", ["embeddings", "embeddings_held"])
def test_it_merges_with_a_new_model_of_its_seed(name):
    old = kf.load(FOLDER / f"{name}.kf")
    old.merge(clone(old).fit(X[60:200], LABELS[60:200]))
    assert_close(old.predict_proba(X), clone(old).fit(X[:200], LABELS[:200]).predict_proba(X))


def test_it_can_be_edited_and_exported_and_tells_known_rows_once_it_has_learned_more(tmp_path):
    old = kf.load(FOLDER / "embeddings.kf").relabel(X[:1], LABELS[:1], "other")
    old.export(tmp_path / "small.kf")
    for model in old, kf.load(tmp_path / "small.kf"):
        assert "other" in model.classes_
        with pytest.raises(ValueError, match=r"version 0\.2\.0"):
            model.is_known(X)
    assert 0.9 < old.partial_fit(X[60:400], LABELS[60:400]).is_known(X[400:]).mean() < 1


@pytest.mark.filterwarnings("ignore:.*unique classes")
def test_classes_whose_rows_were_weighed_are_not_boosted_as_well():
    """It has learned 60 rows with class_weight={"high": 3.0}."""
    old, y = kf.load(FOLDER / "embeddings_weighed.kf"), np.unique(LABELS, return_inverse=True)[1]
    weights = np.where(LABELS == "high", 3.0, 1.0)
    for rows in 60, 100:
        expected = expected_scores(old, X[:rows], y[:rows], X[-20:], weights[:rows])[1]
        assert_close(old.decision_function(X[-20:]), expected)
        old.partial_fit(X[60:100], LABELS[60:100])
