"""The commands, against the estimators called from Python."""

import gzip
import importlib.util
import os
import select
import signal
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_helpers import child_environment, refused, run, write, write_arrays
from helpers import assert_close, class_data, data_path, linear_data
from scipy import stats
from sklearn import metrics

import kforward as kf
from kforward._base.parameters import FAMILIES, Parameter
from kforward._base.ranges import Switch, Whole
from kforward._cli import app, models
from kforward._cli.options import Learn
from kforward._cli.scores import Score
from kforward._io import source
from kforward._table import inference

LEARN = ("learn", "data.csv", "--target", "y")
X, Y = linear_data(120, 3)
POINTS, NUMBERS = class_data(150, 3)
LABELS = np.array(["cat", "dog", "eel"])[NUMBERS]


@pytest.fixture(autouse=True)
def _small_steps_in_a_folder_with_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(source, "CHUNK_BYTES", 1000)
    write_arrays(X, Y)


def regression_scores(y, predictions):
    return pytest.approx(
        {
            "mae": metrics.mean_absolute_error(y[1:], predictions[1:]),
            "rmse": metrics.root_mean_squared_error(y[1:], predictions[1:]),
            "r2": metrics.r2_score(y[1:], predictions[1:]),
        }
    )


def test_regression_scores_and_baselines():
    result = run(*LEARN, "--json").json
    assert result["scores"] == regression_scores(Y, kf.ForwardRegressor().prequential(X, Y))
    assert result["baselines"] == {
        "previous": regression_scores(Y, np.roll(Y, 1)),
        "mean": regression_scores(Y, [0] + [Y[:n].mean() for n in range(1, len(Y))]),
    }
    assert result["rows"] == {"read": 120, "learned": 120, "skipped": 0, "scored": 119}
    assert result["rows_per_second"] == pytest.approx(120 / result["seconds"])


@pytest.mark.parametrize("labels", [LABELS, NUMBERS - 1])
def test_classification_scores_and_baselines(labels):
    write_arrays(POINTS, labels)
    result = run(*LEARN, "--json", "--predictions", "p.csv.gz").json
    wanted = kf.ForwardClassifier().prequential(POINTS, labels)
    lines = gzip.decompress(Path("p.csv.gz").read_bytes()).decode().splitlines()
    pairs = zip(labels, ["", *wanted[1:]], strict=True)
    assert lines == ["target,prediction", *(f"{label},{guess}" for label, guess in pairs)]
    counts, leader, hits = Counter(), None, 0
    for label in labels:
        hits += label == leader
        counts[label] += 1
        leader = label if counts[label] > counts[leader] else leader
    assert result["scores"] == {"accuracy": np.mean(wanted[1:] == labels[1:])}
    assert result["baselines"] == {
        "previous": {"accuracy": np.mean(labels[1:] == labels[:-1])},
        "majority": {"accuracy": hits / 149},
    }


def test_the_keys_that_scripts_rely_on():
    shared = {"task", "target", "columns", "rows", "baselines", "interrupted", "notes"}
    shared |= {"skipped_rows"}
    model = {"estimator", "parameters", "n_samples_seen"}
    result = run(*LEARN, "--json", "--model", "m.kf").json
    assert set(result) == shared | model | {"resumed", "scores", "seconds", "rows_per_second"}
    assert result["columns"][0] == {"name": "x0", "kind": "number", "features": 1, "reason": None}
    result = run("compare", *LEARN[1:], "--json", "--estimator", "linear").json
    assert set(result) == shared | {"results"}
    entry = {"estimator", "style", "parameters", "scores", "rows_per_second"}
    assert set(result["results"][0]) == entry
    described = {"task", "target", "columns", "classes", "n_features_in", "learned", "bytes"}
    assert set(run("info", "m.kf", "--json").json) == model | described


@pytest.mark.parametrize(
    ("name", "values", "task"),
    [
        ("y", Y, "regression"),
        ("y", np.arange(120), "regression"),
        ("y", np.arange(120) % 5, "classification"),
        ("y", np.arange(120) % 5 * 1.0, "classification"),
        ("y", Y > 0, "classification"),
        ("Label", np.arange(120) % 30, "classification"),
    ],
)
def test_the_task_is_inferred_and_said(name, values, task):
    write([["x", name], *zip(Y, values, strict=True)])
    assert f"{task} of {name!r} (it holds" in run("learn", "data.csv", "--target", name).out
    other = "regression" if task == "classification" else "classification"
    assert (
        run("learn", "data.csv", "--target", name, "--task", other, "--json").json["task"] == other
    )


SCALE = {"input_scale": (X.mean(axis=0), X.std(axis=0)), "random_state": 0}


@pytest.mark.parametrize(
    ("options", "name", "parameters"),
    [
        ("--alpha 3 --k 0.5", "ForwardRegressor", {"alpha": 3, "k": 0.5}),
        ("--forgetting-factor auto", "ForwardRegressor", {"forgetting_factor": "auto"}),
        (
            "--k bayes --bayes-scale 2 --batch-size 7 --no-fit-intercept",
            "ForwardRegressor",
            {"k": "bayes", "bayes_scale": 2, "batch_size": 7, "fit_intercept": False},
        ),
        (
            "--estimator edrvfl --n-nodes 16 --n-layers 2 --activation relu --weight-scale 2",
            "EdRVFLRegressor",
            {"n_nodes": 16, "n_layers": 2, "activation": "relu", "weight_scale": 2, **SCALE},
        ),
        (
            "--estimator sparse-gp --n-inducing 8 --batch-size 16 --length-scale 3",
            "SparseGPRegressor",
            {"n_inducing": 8, "batch_size": 16, "length_scale": 3, "random_state": 0},
        ),
    ],
)
def test_options_reach_the_estimator(options, name, parameters):
    outcome = run(*LEARN, "--predictions", "-", *options.split())
    assert_close(outcome.column("prediction"), getattr(kf, name)(**parameters).prequential(X, Y))


def test_a_new_parameter_gets_its_flag_from_its_declaration(monkeypatch):
    added = (
        Parameter("n_rounds", 2, Whole(words=("auto",)), "Rounds. Default: {default}."),
        Parameter("robust", False, Switch(), "Give outliers little weight."),
    )
    monkeypatch.setitem(FAMILIES, "New", added)
    monkeypatch.setattr(app.app, "registered_commands", [])
    app._register(Learn)
    given = []
    monkeypatch.setattr("kforward._cli.commands.learn.learn", lambda o: given.append(o.given))
    assert "Rounds. Default: 2." in run("learn", "--help").out
    run(*LEARN, "--n-rounds", 3, "--no-robust")
    run(*LEARN, "--n-rounds", "auto")
    assert given == [{"n_rounds": 3, "robust": False}, {"n_rounds": "auto"}]


def test_a_name_that_looks_like_a_parameter_is_not_reworded():
    write([["a", "k=1", "y"], [1, 1, 1.5], [2, "", 2.5]])
    assert "Column 'k=1' has no" in refused(*LEARN, "--on-missing", "raise")


def test_class_weights_follow_their_labels():
    write_arrays(POINTS, NUMBERS)
    outcome = run(*LEARN, "--model", "m.kf", "--class-weight", "1=5", "--class-weight", "7=2")
    wanted = kf.ForwardClassifier(class_weight={1: 5}).partial_fit(POINTS, NUMBERS)
    assert_close(kf.load("m.kf").coef_, wanted.coef_)
    assert "have not come: '7'" in outcome.err


def test_numbers_as_categories():
    write_arrays(np.column_stack([NUMBERS, POINTS[:, 0]]), POINTS[:, 1])
    outcome = run(*LEARN, "--categorical", "x0", "--predictions", "-")
    features = np.column_stack([np.eye(3)[NUMBERS], POINTS[:, 0]])
    wanted = kf.ForwardRegressor().prequential(features, POINTS[:, 1])
    assert_close(outcome.column("prediction"), wanted)


@pytest.mark.parametrize(("inputs", "y"), [(X, Y), (POINTS, LABELS)])
def test_resuming_equals_not_stopping(inputs, y):
    whole = run("learn", write_arrays(inputs, y), "--target", "y", "--json", "--model", "whole.kf")
    first = run("learn", "data.csv", "--target", "y", "--json", "--model", "m.kf", "--max-rows", 50)
    rest = [["Y", "X2", "x1", "x0"], *np.column_stack([y.astype(object), inputs[:, ::-1]])[50:]]
    second = run("learn", write(rest), "--model", "m.kf", "--json").json
    assert (second["resumed"], second["n_samples_seen"]) == (True, len(y))
    assert_close(kf.load("m.kf").coef_, kf.load("whole.kf").coef_)
    for name, scores in whole.json["baselines"].items():
        measure = next(iter(scores))
        parts = [r["baselines"][name][measure] * r["rows"]["scored"] for r in (first.json, second)]
        assert sum(parts) == pytest.approx(scores[measure] * (len(y) - 1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target x0", "has --target 'y'"),
        ("--task classification", "has --task 'regression'"),
        ("--estimator edrvfl", "has --estimator 'linear'"),
        ("--forgetting-factor 0.9", "--forgetting-factor changed from 1.0 to 0.9"),
        ("--ignore x1", "uses it as a number"),
        ("--categorical x1", "uses it as a number"),
        ("--n-nodes 5", "--n-nodes does not apply"),
        ("--k -1", "--k must be a number"),
        ("--predictions data.csv", "the same file"),
        ("--predictions ./m.kf", "the same file"),
        ("--predictions none/p.csv", "does not exist"),
        ("--predictions p.parquet", "CSV or TSV"),
        ("--predictions .", "must name a file"),
        ("--predictions - --json", "share standard output"),
        ("--plot p.txt", ".png"),
        ("--keep x0", "--predictions"),
        ("--encoding rot13", "is unknown"),
        ("--delimiter ab", "one character"),
        ("--class-weight 3", "LABEL=NUMBER"),
    ],
)
def test_what_cannot_be_done_is_refused(options, message):
    run(*LEARN, "--model", "m.kf")
    assert message in refused("learn", "data.csv", "--model", "m.kf", *options.split())


def test_other_refusals():
    assert "No such file" in refused("learn", "absent.csv", "--target", "y")
    assert "--target" in refused("learn", "data.csv")
    assert "Did you mean 'x0'" in refused("learn", "data.csv", "--target", "x00")
    assert "not a kforward checkpoint" in refused(*LEARN, "--model", write("notes", "m.kf"))
    assert "not a kforward checkpoint" in refused("info", "data.csv")
    assert "--k bayes" in refused(*LEARN, "--k", "bayes", "--forgetting-factor", "0.9")
    assert run("learn", "--no-such-flag").status == 2


def test_an_allowed_change_takes_effect_on_resuming():
    run(*LEARN, "--model", "m.kf")
    run(*LEARN, "--model", "m.kf", "--alpha", 50)
    wanted = kf.ForwardRegressor(alpha=50).fit(np.tile(X, (2, 1)), np.tile(Y, 2))
    assert_close(kf.load("m.kf").coef_, wanted.coef_)


def test_a_late_fault_leaves_every_file_unchanged(monkeypatch):
    monkeypatch.setattr(inference, "SAMPLE_ROWS", 10)
    files = ["--model", "m.kf", "--predictions", "p.csv"]
    run(*LEARN, *files)
    write(Path("data.csv").read_text() + "1,2,3,4,5\n")
    assert "Line 122" in refused(*LEARN, *files)
    assert "Line 122" in refused("predict", "data.csv", "--model", "m.kf", "-o", "p.csv")


def test_predict_gives_intervals_and_matches_columns_by_name():
    run(*LEARN, "--model", "m.kf")
    before = Path("m.kf").read_bytes()
    write([["X2", "id", "x0", "x1"], *([c, f"0{n}", a, b] for n, (a, b, c) in enumerate(X))])
    outcome = run("predict", "data.csv", "--model", "m.kf", "--level", 0.8, "--keep", "id")
    mean, std = kf.ForwardRegressor().partial_fit(X, Y).predict(X, return_std=True)
    wanted = [mean, std, *stats.norm.interval(0.8, mean, std)]
    for name, values in zip(["prediction", "std", "lower", "upper"], wanted, strict=True):
        assert_close(outcome.column(name), values)
    assert outcome.table[7]["id"] == "07"
    assert Path("m.kf").read_bytes() == before
    assert "'id'" in run("predict", "data.csv", "--model", "m.kf").err
    assert "needs: 'x1'" in refused("predict", write("x0,x2\n1,2\n"), "--model", "m.kf")
    assert "line 2: 'abc'" in refused("predict", write("x0,x1,x2\n1,abc,2\n"), "--model", "m.kf")
    assert "between 0 and 1" in refused("predict", "data.csv", "--model", "m.kf", "--level", 95)


def test_a_name_in_another_case_is_not_taken_twice():
    run("learn", write([["T", "t", "y"], *X]), "--target", "y", "--model", "m.kf")
    assert "needs: 'T'" in refused("predict", write("t\n1\n"), "--model", "m.kf")


def test_predict_gives_probabilities():
    run("learn", write_arrays(POINTS, LABELS), "--target", "y", "--model", "m.kf")
    outcome = run("predict", "data.csv", "--model", "m.kf")
    model = kf.ForwardClassifier().partial_fit(POINTS, LABELS)
    assert [row["prediction"] for row in outcome.table] == model.predict(POINTS).tolist()
    columns = [outcome.column(f"probability_{label}") for label in model.classes_]
    assert_close(np.transpose(columns), model.predict_proba(POINTS), 1e-7)
    assert outcome.err == ""


def test_the_sparse_gp_resumes_predicts_and_is_described():
    run(*LEARN, "--model", "m.kf", "--estimator", "sparse-gp", "--n-inducing", 8)
    run(*LEARN, "--model", "m.kf")
    model = kf.SparseGPRegressor(8, random_state=0).partial_fit(X, Y).partial_fit(X, Y)
    outcome = run("predict", "data.csv", "--model", "m.kf")
    assert_close([outcome.column(n) for n in ("prediction", "std")], model.predict(X, True))
    assert "n_inducing=8" in run("info", "m.kf").out
    write_arrays(POINTS, LABELS)
    assert "only regression" in refused(*LEARN, "--estimator", "sparse-gp")


def test_python_uses_a_model_from_the_command_line():
    run(*LEARN, "--model", "m.kf")
    frame = pd.read_csv("data.csv")[["x2", "x0", "x1"]]
    assert_close(kf.load("m.kf").predict(frame), kf.ForwardRegressor().partial_fit(X, Y).predict(X))


def test_models_from_python():
    frame = pd.DataFrame(X[:, ::-1], columns=["x2", "x1", "x0"])
    model = kf.ForwardRegressor().fit(frame, pd.DataFrame({"up": Y, "down": -Y}))
    model.save("named.kf")
    outcome = run("predict", "data.csv", "--model", "named.kf")
    assert_close(outcome.column("prediction_down"), model.predict(frame)[:, 1])
    assert "'up', 'down'" in run("info", "named.kf").out
    assert "2 targets" in refused(*LEARN, "--model", "named.kf")

    model = kf.EdRVFLClassifier(n_nodes=8, random_state=1).fit(X, Y > 0)
    model.save("plain.kf")
    assert "by position" in refused("predict", "data.csv", "--model", "plain.kf")
    outcome = run("predict", "data.csv", "--model", "plain.kf", "--ignore", "y")
    assert_close(outcome.column("probability_True"), model.predict_proba(X)[:, 1])
    write_arrays(X, np.where(Y > 0, "true", "FALSE"))
    assert run(*LEARN, "--model", "plain.kf").status == 0
    assert_close(kf.load("plain.kf").coef_, model.partial_fit(X, Y > 0).coef_)
    assert run("info", "plain.kf", "--json").json["classes"] == [False, True]


def test_a_model_from_python_has_nothing_to_fill_gaps_with():
    kf.ForwardRegressor().fit(X, Y).save("m.kf")
    outcome = run("predict", write("a,b,c\n1,,3\n1,2,3\n"), "--model", "m.kf")
    assert np.isnan(outcome.column("prediction")).tolist() == [True, False]
    assert "rows skipped" in outcome.err


def test_a_model_that_has_learned_nothing_supplies_its_parameters():
    kf.ForwardRegressor(alpha=9).save("m.kf")
    assert "alpha=9" in run("info", "m.kf").out
    assert "not learned" in refused("predict", "data.csv", "--model", "m.kf")
    run(*LEARN, "--model", "m.kf")
    assert_close(kf.load("m.kf").coef_, kf.ForwardRegressor(alpha=9).fit(X, Y).coef_)


def test_compare_runs_each_style_and_its_advice_repeats_the_best():
    write_arrays(X, y := Y * np.repeat([1, -1], 60))
    command = ["compare", *LEARN[1:], "--n-nodes", 8, "--n-inducing", 8]
    wanted = {
        ("linear", "ridge"): kf.ForwardRegressor(k=0),
        ("linear", "forward"): kf.ForwardRegressor(k=1),
        ("linear", "bayes"): kf.ForwardRegressor(k="bayes"),
        ("linear", "auto"): kf.ForwardRegressor(),
        ("linear", "forgetting"): kf.ForwardRegressor(forgetting_factor="auto"),
        ("edrvfl", "auto"): kf.EdRVFLRegressor(n_nodes=8, random_state=0),
        ("sparse-gp", "auto"): kf.SparseGPRegressor(8, random_state=0),
        ("stream", "auto"): kf.StreamRegressor(random_state=0),
    }
    results = run(*command, "--json").json["results"]
    scores = {(entry["estimator"], entry["style"]): entry["scores"] for entry in results}
    assert scores == {n: regression_scores(y, m.prequential(X, y)) for n, m in wanted.items()}
    advice = run(*command).out.split("'kforward learn': ")[1].split()
    assert run(*LEARN, *advice, "--json").json["scores"] == scores["linear", "forgetting"]


@pytest.mark.parametrize(
    "options", ["--alpha auto", "--forgetting-factor 0.9", "--solver woodbury"]
)
def test_compare_leaves_out_the_styles_that_an_option_rules_out(options):
    result = run("compare", *LEARN[1:], "--estimator", "linear", "--json", *options.split()).json
    assert {"ridge", "forward", "auto"} <= {entry["style"] for entry in result["results"]}


def test_a_style_means_the_same_whatever_the_default():
    write_arrays(POINTS, LABELS)
    result = run("compare", *LEARN[1:], "--estimator", "edrvfl", "--n-nodes", 8, "--json").json
    assert [entry["parameters"]["k"] for entry in result["results"][:4]] == [0, 1, "bayes", "auto"]


def test_the_curve_is_bounded_and_exact():
    errors = np.random.default_rng(0).random(5001)
    score = Score(classifies=False)
    for part in np.split(errors, [1, 8, 700, 701, 3000]):
        score.add(part, np.zeros(len(part)))
    rows, totals = score.curve()
    assert 256 <= len(rows) <= 513
    assert rows[-1] == 5001
    assert_close(totals, np.cumsum(errors)[rows - 1])


@pytest.mark.full_size
def test_plots():
    write([["x", "$ 价格 ^$"], *zip(X[:, 0], Y, strict=True)])
    arguments = ["data.csv", "--target", "$ 价格 ^$", "--plot"]
    assert run("learn", *arguments, "c.png").status == 0
    assert Path("c.png").read_bytes().startswith(b"\x89PNG")
    assert run("compare", *arguments, "c.svg", "--estimator", "linear").status == 0
    assert "linear, bayes" in Path("c.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(("module", "extra"), [("pyarrow", "cli"), ("matplotlib", "plot")])
def test_a_missing_extra_says_how_to_install_it(module, extra, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: None if n == module else find(n))
    assert f'pip install ".[{extra}]"' in refused(*LEARN, "--plot", "c.png")


@pytest.mark.skipif(signal.getsignal(signal.SIGINT) == signal.SIG_IGN, reason="a background job")
def test_ctrl_c_keeps_what_was_learned(monkeypatch):
    monkeypatch.setattr(models, "pace", lambda model, features: (10, 10))
    prequential = kf.ForwardRegressor.prequential

    def interrupted(self, rows, y):
        if getattr(self, "n_samples_seen_", 0) == 20:
            signal.raise_signal(signal.SIGINT)
        return prequential(self, rows, y)

    monkeypatch.setattr(kf.ForwardRegressor, "prequential", interrupted)
    outcome = run(*LEARN, "--model", "m.kf", "--predictions", "p.csv")
    assert outcome.status == 130
    assert "interrupted after 30 rows" in outcome.out
    assert len(Path("p.csv").read_text().splitlines()) == 31
    assert_close(kf.load("m.kf").coef_, kf.ForwardRegressor().partial_fit(X[:30], Y[:30]).coef_)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_a_signal_ends_a_pipe_that_stays_open(monkeypatch):
    reader, writer = os.pipe()
    os.write(writer, Path("data.csv").read_bytes() + b"1,2,3,4")  # The last line is not whole.
    take, main = source.ByteSource._take, threading.get_ident()
    timer = threading.Timer(0.05, signal.pthread_kill, [main, signal.SIGTERM])

    def signal_once_dry(self, size):
        if not select.select([reader], [], [], 0)[0] and not timer.ident:  # This read will wait.
            timer.start()
        return take(self, size)

    monkeypatch.setattr(source, "CHUNK_BYTES", 2**20)
    monkeypatch.setattr(source.ByteSource, "_take", signal_once_dry)
    with open(reader) as pipe, open(writer, "wb"):
        monkeypatch.setattr(sys, "stdin", pipe)
        outcome = run("learn", "-", "--target", "y", "--model", "m.kf")
    assert outcome.status == 143
    assert_close(kf.load("m.kf").coef_, kf.ForwardRegressor().partial_fit(X, Y).coef_)


@pytest.mark.full_size
def test_as_a_process_it_reads_gzip_from_a_pipe():
    command = [sys.executable, "-m", "kforward", "learn", "-", "--target", "y", "--model", "m.kf"]
    data = gzip.compress(Path("data.csv").read_bytes())
    done = subprocess.run(command, input=data, capture_output=True, env=child_environment())
    assert (done.returncode, done.stderr) == (0, b"")
    assert_close(kf.load("m.kf").coef_, kf.ForwardRegressor().partial_fit(X, Y).coef_)


@pytest.mark.full_size
def test_the_version_names_the_instruction_set_without_importing_scikit_learn():
    code = "import sys, kforward._cli as c; c.main(['--version']); print('sklearn' in sys.modules)"
    out = subprocess.check_output([sys.executable, "-c", code], text=True, env=child_environment())
    assert out.splitlines() == [f"kforward {kf.__version__} ({kf.instruction_set()})", "False"]


@pytest.mark.full_size
def test_help_imports_no_heavy_library():
    code = "import sys, kforward._cli as c; c.main(['learn', '--help']); print(*sys.modules)"
    out = subprocess.check_output([sys.executable, "-c", code], env=child_environment())
    assert b"--n-nodes" in out
    assert not {b"numpy", b"pyarrow", b"sklearn"} & set(out.split())


@pytest.mark.parametrize(
    ("name", "target", "task"),
    [
        ("bike_hourly", "cnt", "regression"),
        ("elec2", "label", "classification"),
        ("noaa_weather", "label", "classification"),
        ("trump_approval", "five_thirty_eight", "regression"),
    ],
)
def test_real_streams(name, target, task, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_BYTES", 2**18)
    path = data_path(f"streams/{name}.csv.gz")
    ignored = ["--ignore", "dteday"] * (name == "bike_hourly")
    result = run("learn", path, "--target", target, "--json", *ignored).json
    *inputs, y = pd.read_csv(path).select_dtypes("number").to_numpy().T
    assert (result["task"], result["notes"]) == (task, [])
    if task == "regression":
        wanted = regression_scores(y, kf.ForwardRegressor().prequential(np.transpose(inputs), y))
    else:
        labels = kf.ForwardClassifier().prequential(np.transpose(inputs), y)
        wanted = {"accuracy": np.mean(labels[1:] == y[1:])}
    assert result["scores"] == wanted
