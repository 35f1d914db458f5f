"""Files that only predict."""

import pickle

import numpy as np
import pandas as pd
import pytest
from embedding_oracle import embeddings
from helpers import assert_close, exported, snapshot
from scipy import sparse
from sklearn.base import clone, is_classifier

import kforward as kf

X, LABELS = embeddings(700, 3, 6)
VALUES = np.sin(X[:, 0]) + X[:, 1]
SMALL = {"n_layers": 2, "n_nodes": 32, "random_state": 0}
MODELS = {
    "linear": kf.ForwardRegressor(),
    "forward": kf.ForwardRegressor(1.0, k=2.0, prior_coef=np.ones(6)),
    "bayes": kf.ForwardRegressor(k="bayes", solver="woodbury"),
    "robust": kf.ForwardRegressor(robust=True, forgetting_factor="auto"),
    "labels": kf.ForwardClassifier(),
    "softmax": kf.ForwardClassifier(probability="softmax"),
    "learned": kf.EdRVFLRegressor(**SMALL),
    "learned_labels": kf.EdRVFLClassifier(**SMALL),
    "random": kf.EdRVFLRegressor(nodes="random", precision="single", **SMALL),
    "sample": kf.EdRVFLRegressor(input_scale=X[:50], precision="int8", **SMALL),
    "cosine": kf.EdRVFLClassifier(nodes="random", decoder="cosine", **SMALL),
    "embedding": kf.EmbeddingClassifier(512, random_state=0, class_weight={0: 2.0}),
}
each_model = pytest.mark.parametrize("name", MODELS)


def taught(name, rows, folder):
    model = clone(MODELS[name])
    y = LABELS if is_classifier(model) else VALUES
    model.prequential(X[:rows], y[:rows], delay=2 * (name != "embedding"))
    model.export(folder / "small.kf")
    return model, kf.load(folder / "small.kf")


@each_model
@pytest.mark.parametrize("rows", [12, 600])
def test_it_predicts_as_plain_ridge_does_by_every_route(name, rows, tmp_path):
    model, small = taught(name, rows, tmp_path)
    asked, method = X[600:], "predict_proba" if is_classifier(model) else "predict"
    answers = getattr(small, method)(asked)
    tolerance = 0.02 if name == "embedding" else 1e-9  # Its coefficients are rounded to bytes.
    assert_close(answers, getattr(model, method)(asked, lookahead=None), tolerance)
    alike = 1e-5 if name == "random" else 1e-9
    assert_close([*map(small.predict_one, asked)], small.predict(asked), alike)
    assert_close(getattr(small, method)(sparse.csr_array(asked)), answers, alike)
    small.save(tmp_path / "again.kf")
    assert (tmp_path / "again.kf").read_bytes() == (tmp_path / "small.kf").read_bytes()
    np.testing.assert_array_equal(
        getattr(pickle.loads(pickle.dumps(small)), method)(asked), answers
    )
    assert (small.n_samples_seen_, small.n_pending_) == (model.n_samples_seen_, 0)


@each_model
def test_it_holds_no_row_and_exporting_changes_nothing(name, tmp_path):
    model, small = taught(name, 12, tmp_path)
    before = snapshot(model)
    model.export(tmp_path / "small.kf")
    assert snapshot(model) == before
    content = (tmp_path / "small.kf").read_bytes()
    for value in np.r_[X[:12].ravel(), VALUES[:12]]:
        assert value.tobytes() not in content
        assert repr(value.item()).encode() not in content
    for key in exported(small._model)[1]:
        assert not any(
            word in key for word in ("held", "kept_rows", "pending.rows", "nodes", "dual")
        )


@each_model
def test_it_refuses_all_but_predictions(name, tmp_path):
    model, small = taught(name, 40, tmp_path)
    for call in "fit", "partial_fit", "learn_one", "unlearn", "merge", "set_params":
        with pytest.raises(TypeError, match=f"Cannot call {call} on an exported model"):
            getattr(small, call)(X, LABELS)
    assert not any(hasattr(small, each) for each in ("coef_", "intercept_", "alpha_", "noise_std_"))
    with pytest.raises(ValueError, match="only predicts"):
        small.eta_dagger()
    if not is_classifier(model):
        for predict, rows in (small.predict, X), (small.predict_one, X[0]):
            with pytest.raises(ValueError, match="no deviations"):
                predict(rows, return_std=True)


def test_embeddings_are_exported_as_bytes_and_still_tell_known_rows(tmp_path):
    rows, y = embeddings(1500, 20, 96)
    model = kf.EmbeddingClassifier(2048, random_state=0).fit(rows[:1000], y[:1000])
    model.export(tmp_path / "small.kf")
    small = kf.load(tmp_path / "small.kf")
    assert (tmp_path / "small.kf").stat().st_size < 1.7 * 2048 * (96 + 20)
    assert np.mean(small.predict(rows[1000:]) == model.predict(rows[1000:])) > 0.99
    assert np.mean(small.is_known(rows[1000:], 0.5) == model.is_known(rows[1000:], 0.5)) > 0.98


@pytest.mark.parametrize("name", ["linear", "learned", "embedding"])
def test_it_reads_raw_rows_as_the_model_does(name, tmp_path):
    frame = pd.DataFrame({"x": X[:, 0], "shop": np.array(["north", "south", "Köln"])[LABELS]})
    frame.loc[300:, "shop"] += "!"
    frame.loc[::9, "x"] = np.nan
    model = clone(MODELS[name]).set_params(on_missing="fill")
    for part in slice(200), slice(200, None):
        model.partial_fit(frame[part], LABELS[part])
    model.export(tmp_path / "small.kf")
    small = kf.load(tmp_path / "small.kf")
    assert_close(small.predict(frame), model.predict(frame, lookahead=None))
    assert_close(small.predict_one(frame.iloc[0].to_dict()), small.predict(frame[:1])[0])


def test_a_failed_export_leaves_the_old_file(tmp_path):
    (path := tmp_path / "small.kf").write_text("old")
    with pytest.raises(ValueError, match="not fitted"):
        kf.ForwardRegressor().export(path)
    with pytest.raises(ValueError, match="Cannot save"):
        kf.ForwardClassifier().fit(X[:2], [object(), object()]).export(path)
    assert path.read_text() == "old"
