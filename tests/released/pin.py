"""Store a release's models, their answers and its manual's samples, for later commits to test.

Run it once for each release, on a build of that release, and never replace a released folder:

python tests/released/pin.py NAME

The tests ask the stored models the same questions, with the functions here.
"""

import contextlib
import io
import json
import pickle
import re
import sys
import tempfile
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
from sklearn.base import is_classifier

import kforward as kf
from kforward._cli import main as command_line

RELEASES = Path(__file__).parent / "fixtures"

NETWORK = {"n_layers": 2, "n_nodes": 8, "random_state": 0}
NAMES = ["a", "b", "c"]
ATTRIBUTES = (
    *("n_samples_seen_", "n_features_in_", "feature_names_in_", "classes_", "coef_", "intercept_"),
    *("alpha_", "k_", "k_recomputed_", "forgetting_factor_", "input_scale_", "inducing_points_"),
    *("length_scale_", "inducing_widths_", "signal_variance_", "noise_variance_"),
    *("n_pending_", "coef_std_", "noise_std_"),
)


def data(kind):
    """600 rows, the last four of which are only asked about. RandomState never changes."""
    random = np.random.RandomState(0)
    X = random.normal(size=(600, 3)).round(3)
    y = (np.sin(X[:, 0]) + X[:, 1] + 0.1 * random.normal(size=600)).round(3)
    targets = {
        "values": y,
        "pairs": np.column_stack([y, X[:, 2] - y]),
        "labels": np.array(["low", "middle", "high"])[np.digitize(y, [-0.5, 0.5])],
    }
    if kind == "frames":
        return pd.DataFrame(X, columns=NAMES), pd.DataFrame(targets["pairs"], columns=["u", "v"])
    if kind == "raw":
        rows = np.arange(600)
        columns = {
            "when": pd.Timestamp("2024-01-13") + pd.to_timedelta(rows // 2, "h"),
            "shop": np.array(["north", "Köln"])[rows % 2],
            "kind": targets["labels"][::-1],
            "price": np.where(rows % 17 == 5, np.nan, X[:, 1]),
        }
        return pd.DataFrame(columns), y
    return X, targets[kind]


def streamed(model, X, y):
    return model.partial_fit(X, y)


def fitted(model, X, y):
    return model.fit(X, y)


def on_dask(model, X, y):
    return kf.dask.fit(model, da.from_array(X, chunks=(40, 3)), y, scheduler="sync")


def changed_since(model, X, y):
    return model.partial_fit(X, y).set_params(alpha=7.0, k=0.5)


def with_late_labels(model, X, y):
    model.prequential(X, y, delay=5)
    return model


def untouched(model, X, y):
    return model


def estimators():
    """By name: an estimator, its kind of data, how many rows it learns, and how."""
    linear, labels = kf.ForwardRegressor, kf.ForwardClassifier
    network, classes, gp = kf.EdRVFLRegressor, kf.EdRVFLClassifier, kf.SparseGPRegressor
    sample = data("frames")[0][:20]
    exact = {**NETWORK, "precision": "double"}  # The tests' oracle does not round nodes to bytes.
    wide = {**NETWORK, "n_layers": 1, "n_nodes": 96, "input_scale": None}
    return {
        "linear": (linear(), "values", 60, streamed),
        "linear_new": (linear(3.0, k=1), "values", 0, untouched),
        "linear_frames": (linear("auto"), "frames", 60, fitted),
        "linear_prior": (linear(prior_coef=[1.0, 0.0, -1.0], batch_size=4), "values", 60, streamed),
        "linear_changed": (linear(), "values", 60, changed_since),
        "linear_forgetting": (linear(forgetting_factor=0.99), "values", 63, streamed),
        "linear_drift": (linear(forgetting_factor="auto"), "pairs", 63, streamed),
        "linear_bayes": (linear(k="bayes", batch_size=2), "values", 60, streamed),
        "linear_shared": (linear(k="bayes-shared", solver="woodbury"), "values", 60, streamed),
        "linear_dask": (linear("auto", k=0), "values", 120, on_dask),
        "linear_evidence": (linear("evidence"), "values", 60, streamed),
        "linear_robust": (linear(robust=True), "pairs", 60, streamed),
        "linear_late": (linear(), "values", 60, with_late_labels),
        "labels_late": (labels(), "labels", 60, with_late_labels),
        "labels": (labels("auto", class_weight={"high": 2.0}), "labels", 60, streamed),
        "labels_softmax": (labels(probability="softmax", batch_size=None), "labels", 60, fitted),
        "network": (network(**exact, n_warmup=20), "pairs", 60, streamed),
        "network_warming_up": (network(**exact, n_warmup=100), "values", 60, streamed),
        "network_sample": (network(**NETWORK, input_scale=sample), "frames", 60, streamed),
        "network_drift": (network(**NETWORK, forgetting_factor="auto"), "values", 60, streamed),
        "network_dask": (network(**exact, k=0, n_warmup=50), "values", 120, on_dask),
        "network_relevant": (network(**NETWORK, nodes="relevant"), "values", 150, fitted),
        "network_robust": (network(**NETWORK, n_warmup=20, robust=True), "values", 60, streamed),
        "network_bytes_warming_up": (network(**NETWORK), "values", 60, streamed),
        "classes_learned": (classes(**NETWORK, n_warmup=20), "labels", 200, streamed),
        "classes_cosine": (classes(**exact, decoder="cosine"), "labels", 60, fitted),
        "classes": (classes(**NETWORK, input_scale=(0.0, 2.0)), "labels", 60, streamed),
        "classes_warming_up": (classes(**exact, n_warmup=100), "labels", 60, streamed),
        "classes_bayes": (classes(**NETWORK, k="bayes", batch_size=5), "labels", 60, streamed),
        "classes_single": (classes(**NETWORK, precision="single"), "labels", 60, fitted),
        "classes_summed": (classes(**wide), "labels", 400, fitted),
        "classes_bytes": (
            classes(**NETWORK, precision="int8", n_warmup=20),
            "labels",
            60,
            streamed,
        ),
        "embeddings": (kf.EmbeddingClassifier(64, random_state=0), "labels", 60, streamed),
        "embeddings_held": (kf.EmbeddingClassifier(256, random_state=0), "labels", 60, streamed),
        "rolling": (kf.RollingRegressor(20), "pairs", 60, streamed),
        "rolling_decayed": (kf.RollingRegressor(None, half_life=9), "values", 150, streamed),
        "rolling_white": (kf.RollingRegressor(20, covariance="white"), "values", 60, streamed),
        "stream_raw": (
            kf.StreamRegressor(time="when", by="shop", random_state=0),
            "raw",
            400,
            streamed,
        ),
        "stream": (kf.StreamRegressor(delay=2, random_state=0), "values", 60, streamed),
        "stream_classes": (kf.StreamClassifier(random_state=0), "labels", 60, streamed),
        "gp": (gp(6, batch_size=16, random_state=0), "values", 150, streamed),
        "gp_warming_up": (gp(6, random_state=0), "values", 60, streamed),
        "gp_fitted": (gp(6, basis="multiscale", n_passes=3, random_state=0), "frames", 150, fitted),
        "gp_control_loop": (
            gp.for_control_loop(n_inducing=6, random_state=0),
            "pairs",
            340,
            streamed,
        ),
        "gp_calibrated": (gp(6, calibrate=True, n_passes=3, random_state=0), "values", 150, fitted),
        "gp_fixed": (
            gp(inducing_points=np.eye(3), learn_basis=False, forgetting_factor=0.99),
            "pairs",
            150,
            streamed,
        ),
    }


def forecasters():
    """By name: a forecaster, and how many raw rows it learns. A young one still holds them."""
    options = {"time": "when", "by": "shop", "season": 4}
    return {
        "forecaster": (kf.Forecaster(2, **options), 596),
        "forecaster_young": (kf.Forecaster(2, **options), 20),
    }


def served():
    """By name: a model that has learned, and whether its file is an exported one."""
    (X, labels), y = data("labels"), data("values")[1]
    tags = np.column_stack([y > 0, X[:, 2] > 1, labels == "middle"])

    def embeddings(rows, targets):
        return kf.EmbeddingClassifier(64, random_state=0).fit(X[:rows], targets[:rows])

    return {
        "tags": (kf.ForwardClassifier().fit(X[:60], tags[:60]), False),
        "tags_embeddings": (embeddings(60, tags), False),
        "known": (embeddings(500, labels), False),
        "exported_linear": (kf.ForwardRegressor().fit(X[:60], y[:60]), True),
        "exported_network": (kf.EdRVFLClassifier(**NETWORK).fit(X[:590], labels[:590]), True),
        "exported_random": (kf.EdRVFLRegressor(**NETWORK, nodes="random").fit(X, y), True),
        "exported_embeddings": (embeddings(500, labels), True),
        "exported_tags": (embeddings(60, tags), True),
    }


def served_answers(model):
    queries = data("values")[0][-20:]
    said = {"predict": model.predict(queries)}
    if is_classifier(model):
        said["predict_proba"] = model.predict_proba(queries)
    if hasattr(model, "is_known") and said["predict"].ndim == 1:
        said["is_known"] = model.is_known(queries, 0.5)
    return plain(said)


def panel():
    X, y = data("raw")
    return X.assign(y=y)


def forecaster_answers(model):
    made = model.forecast(panel(), levels=0.9)
    return plain({**dict(made.astype({"when": str})), "error": model.report().error})


def adapters():
    return {
        "river_regressor": kf.river.Regressor(),
        "river_classifier": kf.river.Classifier(),
        "river_network": kf.river.Classifier(kf.EdRVFLClassifier(**NETWORK), NAMES),
        "river_gp": kf.river.Regressor(kf.SparseGPRegressor(6, random_state=0), NAMES),
    }


def plain(values):
    return {name: np.asarray(value).tolist() for name, value in values.items()}


def answers(model, kind):
    if not hasattr(model, "n_features_in_"):
        return {}
    queries = data(kind)[0][-4:]
    said = {name: getattr(model, name) for name in ATTRIBUTES if hasattr(model, name)}
    said["predict"] = model.predict(queries)
    row = queries.iloc[0].to_dict() if kind == "raw" else np.asarray(queries)[0]
    said["predict_one"] = model.predict_one(row)
    if is_classifier(model):
        if hasattr(model, "decision_function"):
            said["decision_function"] = model.decision_function(queries)
        said["predict_proba"] = model.predict_proba(queries)
    else:
        said["std"] = model.predict(queries, return_std=True)[1]
    return plain(said)


def encoder_answers(encoder):
    rows = encoder.transform(data("raw")[0][-4:])
    return plain({"names": encoder.get_feature_names_out(), "rows": rows})


def teach_adapter(adapter, rows):
    """Returns its predictions on the way. The third feature comes late."""
    X, y = data("labels" if isinstance(adapter, kf.river.Classifier) else "values")
    predictions = []
    for row in rows:
        x = dict(zip(NAMES[: 2 if row < 80 else 3], X[row].tolist(), strict=False))
        predictions.append(adapter.predict_one(x))
        adapter.learn_one(x, y[row].item())
    return predictions


def adapter_answers(adapter):
    rows = [dict(zip(NAMES, row, strict=True)) for row in data("values")[0][-4:].tolist()]
    return plain({"predict": [*map(adapter.predict_one, rows)], "features_": adapter.features_})


def table(rows):
    """Sales with a day-first date, a category, a decimal comma and some gaps."""
    X, y = data("values")
    lines = ["day;shop;price;sales;level"]
    for row in rows:
        day = pd.Timestamp("2024-01-13") + pd.Timedelta(days=row)
        price = "" if row % 17 == 5 else str(X[row, 1])
        cells = [f"{day:%d/%m/%Y}", ("north", "south", "Köln")[row % 3], price, str(y[row])]
        lines.append(";".join([*cells, data("labels")[1][row]]).replace(".", ","))
    return "\n".join(lines) + "\n"


COMMAND_LINE_MODELS = {
    "cli_sales": ["--target", "sales", "--ignore", "level"],
    "cli_level": ["--target", "level", "--estimator", "edrvfl", "--n-nodes", "8"],
    "cli_stream": ["--target", "sales", "--ignore", "level", "--estimator", "stream"],
}


def command(*arguments):
    out = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    with contextlib.redirect_stdout(out):
        if command_line([str(argument) for argument in arguments]) != 0:
            raise RuntimeError(f"{arguments} failed.")
    return out.buffer.getvalue()


def learn_file(model, rows, options, folder):
    (folder / "rows.csv").write_text(table(rows), "utf-8")
    command("learn", folder / "rows.csv", "--model", model, *options)


def command_line_answers(model, folder, rows=range(200, 206)):
    (folder / "queries.csv").write_text(table(rows), "utf-8")
    text = command("predict", folder / "queries.csv", "--model", model)
    return plain(dict(pd.read_csv(io.BytesIO(text))))


def samples(pages):
    """From the text of each page by name, the blocks that use kforward, under that name."""
    block = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```", re.M | re.S)
    sections = []
    for name, text in pages.items():
        kept = [
            f"```{language}\n{re.sub(f'(?m)^{indent}', '', code)}```\n"
            for indent, language, code in block.findall(text)
            if language == "python" or (language in ("console", "sh") and "kforward " in code)
        ]
        sections += [f"## {name}\n", *kept] if kept else []
    return "\n".join(sections)


def main(release):
    (folder := RELEASES / release).mkdir()
    said = {}

    def store(name, model, has_file=True):
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, 4))
        if has_file:
            model.save(folder / f"{name}.kf")
        return model

    for name, (model, kind, rows, teach) in estimators().items():
        X, y = data(kind)
        said[name] = answers(store(name, teach(model, X[:rows], y[:rows])), kind)
    for name, (model, is_exported) in served().items():
        (model.export if is_exported else model.save)(folder / f"{name}.kf")
        said[name] = served_answers(store(name, kf.load(folder / f"{name}.kf"), has_file=False))
    frozen = kf.load(folder / "linear.kf").snapshot()
    said["snapshot"] = answers(store("snapshot", frozen, has_file=False), "values")
    encoder = kf.preprocessing.TableEncoder().fit(data("raw")[0][:60])
    said["encoder"] = encoder_answers(store("encoder", encoder))
    for name, (model, rows) in forecasters().items():
        said[name] = forecaster_answers(store(name, model.fit(panel()[:rows])))
    for name, adapter in adapters().items():
        teach_adapter(adapter, range(60))
        said[name] = adapter_answers(store(name, adapter, has_file=False))
    with tempfile.TemporaryDirectory() as scratch:
        for name, options in COMMAND_LINE_MODELS.items():
            learn_file(folder / f"{name}.kf", range(120), options, Path(scratch))
            said[name] = command_line_answers(folder / f"{name}.kf", Path(scratch))
    record = {name: {"before": each} for name, each in said.items()}
    (folder / "answers.json").write_text(json.dumps(record, sort_keys=True) + "\n")
    root = Path(__file__).parents[2]
    pages = [root / "README.md", *sorted(root.glob("docs/*.md"))]
    text = samples({page.name: page.read_text("utf-8") for page in pages})
    (folder / "samples.md").write_text(text, "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
