"""--delay, --calendar and --estimator stream, against the same models in Python."""

import signal
import time

import numpy as np
import pandas as pd
import pytest
from cli_helpers import refused, run, write, write_arrays
from helpers import assert_close

import kforward as kf
from kforward._cli import models
from kforward._cli.scores import Baselines

STREAM = ("--estimator", "stream")


@pytest.fixture(autouse=True)
def _in_short_steps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(models, "_STEP_WORK", 1)


@pytest.fixture
def hearing_ctrl_c():
    """A background job starts with it ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def sales(count=400, gaps=True):
    """Two shops, each with its own history, hour by hour across a change of the clocks."""
    rng = np.random.default_rng(0)
    hours, shop = np.divmod(np.arange(count), 2)
    walks = rng.normal(size=(count // 2, 2)).cumsum(0).ravel()
    price = rng.normal(4, 1, count).round(2)
    frame = pd.DataFrame(
        {
            "when": pd.Timestamp("2024-03-28", tz="Europe/Berlin") + pd.to_timedelta(hours, "h"),
            "shop": np.array(["north", "south"])[shop],
            "price": price,
            "sold": (50 + 20 * shop + walks - price + 5 * np.sin(hours * np.pi / 12)).round(3),
        }
    )
    if gaps:
        frame.loc[[3, 40, 63, 64, 65, 200], "sold"] = np.nan
        frame.loc[[0, 70], "price"] = np.nan
    return frame


def saved(frame, name="rows.csv"):
    frame.to_parquet(name) if name.endswith(".parquet") else frame.to_csv(name, index=False)
    return name


def learned(frame, *options, name="rows.csv"):
    return run("learn", saved(frame, name), "--target", "sold", "--predictions", "-", *options)


def where_known(predictions, frame):
    return np.where(frame.sold.isna(), np.nan, predictions)


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("delay", [0, 1, 5, 70])
@pytest.mark.parametrize("classifies", [False, True])
def test_the_baselines_know_only_the_targets_that_are_due(classifies, delay):
    rng = np.random.default_rng(delay)
    usable = rng.random(200) < 0.8
    targets = rng.integers(3, size=200) if classifies else rng.normal(size=200)
    state, found = {}, []
    for part in np.split(np.arange(200), [1, 2, 3, 9, 50, 51, 120]):
        baselines = Baselines(classifies, state, delay)
        guesses, blind = baselines.prequential(targets[part][usable[part]], usable[part])
        found += [None] * blind + list(zip(*guesses, strict=True))[blind:]
        state = baselines.export()
    for row, guess in zip(np.flatnonzero(usable), found, strict=True):
        due = targets[: max(0, row - delay)][usable[: max(0, row - delay)]]
        assert (guess is None) == (len(due) == 0)
        if len(due) and classifies:
            assert guess[0] == due[-1]
            assert np.bincount(due)[guess[1]] == np.bincount(due).max()
        elif len(due):
            assert guess == pytest.approx((due[-1], due.mean()))


@pytest.mark.parametrize("by", [("--by", "plant"), ()])
def test_a_panel_is_scored_against_the_last_day_and_the_last_week_of_each_series(by):
    days = pd.date_range("2024-01-01", periods=500).repeat(2)
    y = np.array([20, 500]) + np.random.default_rng(0).normal(size=(500, 2)).cumsum(axis=0)
    frame = pd.DataFrame({"day": days, "plant": ["a", "b"] * 500, "load": y.ravel()})
    options = ("--target", "load", "--model", "m.kf", "--json")
    run("learn", saved(frame[:100]), *options, *STREAM, *by)
    found = run("learn", saved(frame[100:]), *options).json["baselines"]
    for name, back in [("previous", 1), ("seasonal", 7)]:
        assert found[name]["mae"] == pytest.approx(np.abs(y[50:] - y[50 - back : -back]).mean())


def test_a_length_of_time_is_a_delay_for_a_stream_alone():
    y = np.random.default_rng(0).normal(size=300).cumsum()
    path = saved(pd.DataFrame({"day": pd.date_range("2024-01-01", periods=300), "load": y}))
    result = run("learn", path, "--target", "load", "--delay", "2d", "--json", *STREAM).json
    assert (result["delay"], result["n_pending"], result["rows"]["scored"]) == ("2d", 3, 297)
    assert result["baselines"]["previous"]["mae"] == pytest.approx(np.abs(y[3:] - y[:-3]).mean())
    assert "only --estimator stream" in refused("learn", path, "--target", "load", "--delay", "2d")


def test_a_resumed_panel_is_scored_against_each_series_own_previous_target():
    frame = sales(1200, gaps=False)
    frame["sold"] += 500 * (frame.shop == "south")
    options = ("--target", "sold", "--model", "m.kf", "--json")
    result = run("learn", saved(frame[:800]), *options, *STREAM, "--by", "shop").json
    steps = frame.groupby("shop").sold.diff().abs()
    assert result["baselines"]["previous"]["mae"] == pytest.approx(steps[:800].mean())
    result = run("learn", saved(frame[800:]), *options).json
    expected = frame.groupby("shop").sold.diff().abs()[800:].mean()
    assert result["baselines"]["previous"]["mae"] == pytest.approx(expected)


def test_a_delay_gives_ridge_on_the_rows_that_are_due():
    frame = sales()[["price", "sold"]].fillna({"price": 4.0})
    options = ("--delay", 7, "--k", 0, "--alpha", 1, "--no-fit-intercept")
    x, y = frame.price.to_numpy(), frame.sold.to_numpy()
    sums = np.cumsum(np.nan_to_num([x * y, x * x + 0 * y]), axis=1)
    expected = where_known(x * np.append(np.zeros(8), (sums[0] / (1 + sums[1]))[:-8]), frame)
    assert_same(learned(frame, *options).column("prediction"), expected)
    result = run("learn", "rows.csv", "--target", "sold", "--json", *options).json
    assert (result["delay"], result["n_pending"], result["n_samples_seen"]) == (7, 7, 387)
    assert result["scores"]["mae"] == pytest.approx(np.nanmean(abs(expected - y)[8:]))
    last_due = frame.sold.ffill().shift(8)
    assert result["baselines"]["previous"]["mae"] == pytest.approx((last_due - y).abs().mean())


@pytest.mark.parametrize("estimator", ["linear", "edrvfl", "sparse-gp", "stream"])
def test_no_target_reaches_a_prediction_before_it_is_due(estimator):
    options = ("--delay", 6, "--estimator", estimator)
    options += ("--n-nodes", 8) * (estimator == "edrvfl")
    frame = sales()[:130]
    before = learned(frame, *options).column("prediction")
    frame.loc[100, "sold"] += 1
    after = learned(frame, *options).column("prediction")
    assert np.flatnonzero(np.nan_to_num(after - before))[0] == 107


@pytest.mark.parametrize("estimator", ["linear", "stream"])
def test_a_saved_model_remembers_its_delay_and_its_pending_targets(estimator):
    frame, options = sales().drop(columns="price"), ("--delay", 9, "--calendar")
    options += ("--estimator", estimator)
    whole = learned(frame, *options).column("prediction")
    assert learned(frame[:250], "--model", "m.kf", *options).status == 0
    assert "Delay       9 rows; 9 pending" in run("info", "m.kf").out
    assert_same(learned(frame[250:], "--model", "m.kf").column("prediction"), whole[250:])
    assert learned(frame[:5], "--model", "m.kf", "--delay", 0).status == 0
    assert kf.load("m.kf").n_pending_ == 0


@pytest.mark.parametrize("estimator", ["linear", "stream"])
def test_labels_keep_their_type_and_wait_for_the_first_that_is_due(estimator):
    frame = sales().assign(sold=lambda rows: (rows.sold // 20).astype("Int64"))
    outcome = learned(frame, "--delay", 80, "--estimator", estimator, "--model", "m.kf")
    assert np.isnan(outcome.column("prediction")).tolist() == [
        row <= 80 or gap for row, gap in enumerate(frame.sold.isna())
    ]
    classes = kf.load("m.kf").classes_
    assert (classes.dtype.kind, classes.tolist()) == ("i", sorted(frame.sold.dropna().unique()))
    assert kf.load("m.kf").get_params().get("on_missing", "raise") == "raise"


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_the_stream_model_is_that_of_python(name):
    frame = sales(440)
    past, future = frame[:400], frame[400:]
    options = ("--delay", 4, "--time", "WHEN", "--by", "shop", "--lags", "1,2,24")
    outcome = learned(past, *STREAM, *options, "--model", "m.kf", name=name)
    model = kf.StreamRegressor(time="when", by="shop", lags=[1, 2, 24], delay=4, random_state=0)
    expected = model.prequential(past.drop(columns="sold"), past.sold)
    assert_same(outcome.column("prediction"), where_known(expected, past))
    assert_same(kf.load("m.kf").predict(future), model.predict(future.drop(columns="sold")))


def test_a_stream_model_from_python_predicts_and_learns_on():
    frame = sales(600).assign(code=pd.Categorical([7, 8, 9] * 200), open=[True, False] * 300)
    frame = frame.assign(wait=pd.to_timedelta(np.arange(600) % 5, "h"), late=None)
    frame.loc[350:, "late"] = "text"
    X, y = frame.drop(columns="sold"), frame.sold
    model = kf.StreamRegressor(delay=3, random_state=1).fit(X[:300], y[:300])
    model.save("m.kf")
    assert model.report().lags
    table = run("predict", saved(X[300:]), "--model", "m.kf", "--level", 0.8)
    expected = (*model.predict(X[300:], return_std=True), *model.predict_interval(X[300:], 0.8))
    for name, values in zip(("prediction", "std", "lower", "upper"), expected, strict=True):
        assert_same(table.column(name), values)
    found = learned(frame[300:], "--model", "m.kf").column("prediction")
    assert_same(found, model.prequential(X[300:], y[300:]))
    info = run("info", "m.kf", "--json").json
    assert (info["estimator"], info["target"], info["n_pending"]) == ("stream", "sold", 3)
    assert info["report"]["error"] == pytest.approx(model.report().error)
    assert str(model.report()) in run("info", "m.kf").out


def test_a_stream_classifier_gives_probabilities():
    frame = sales(gaps=False).assign(sold=lambda rows: np.where(rows.sold > 55, "high", "low"))
    assert learned(frame[:300], *STREAM, "--model", "m.kf").status == 0
    table = run("predict", saved(frame[300:]), "--model", "m.kf")
    model = kf.StreamClassifier(random_state=0).fit(
        frame[:300].drop(columns="sold"), frame.sold[:300]
    )
    future = frame[300:].drop(columns="sold")
    assert_same(table.column("probability_low"), model.predict_proba(future)[:, 1])
    assert [row["prediction"] for row in table.table] == model.predict(future).tolist()


def test_rows_with_no_target_at_the_end_are_left_for_later():
    frame = sales(gaps=False)
    learned(frame[:200], *STREAM, "--delay", 2, "--model", "short.kf")
    frame.loc[200:, "sold"] = np.nan
    assert len(learned(frame, *STREAM, "--delay", 2, "--model", "long.kf").table) == 400
    assert_same(*(kf.load(name).predict(frame[200:210]) for name in ("short.kf", "long.kf")))


def test_a_stream_model_keeps_how_its_file_was_written():
    lines = [f"{n % 28 + 1}/02/2024;{n % 7},5 kg;a{n};{n % 300};{n % 5},25" for n in range(700)]
    write("\n".join(["day;weight;note;store;y", *lines]))
    options = ("--target", "y", "--categorical", "store", "--model", "m.kf", "--json")
    columns = run("learn", "data.csv", *STREAM, *options).json["columns"]
    assert [(c["kind"], c["features"]) for c in columns] == [
        *[("date", 23), ("number", 1), ("unused", 0), ("category", 40)]
    ]
    model = kf.load("m.kf")
    assert model.predict_one(
        {"day": "01/03/2024", "weight": "2,5 kg", "store": 4, "note": "b"}
    ) == model.predict_one({"day": "2024-03-01", "weight": 2.5, "store": "4"})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--time", "when"), "--time does not apply to --estimator linear"),
        ((*STREAM, "--time", "shop"), "--time shop must name a column of times or numbers"),
        ((*STREAM, "--time", "sold"), "--time 'sold': that column is the target"),
        ((*STREAM, "--by", "shop", "--ignore", "shop"), "--by 'shop': that column is ignored"),
        ((*STREAM, "--time", "whne"), "Did you mean 'when'?"),
        ((*STREAM, "--lags", "many"), "--lags must be"),
        ((*STREAM, "--alpha", "auto"), "--alpha does not apply to --estimator stream"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, cause):
    assert cause in refused("learn", saved(sales()), "--target", "sold", "--model", "m", *options)


@pytest.mark.parametrize("order", [1, -1])
def test_compare_scores_each_model_as_learn_does(order):
    common = (saved(sales()), "--target", "sold", "--delay", 3, "--json")
    first, second = [("--estimator", "linear"), STREAM][::order]
    compared = run("compare", *common, *first, *second, "--by", "shop").json
    scores = {(r["estimator"], r["style"]): r["scores"] for r in compared["results"]}
    for entry, options in [
        (("stream", "auto"), (*STREAM, "--by", "shop")),
        (("linear", "forward"), ("--k", 1)),
    ]:
        alone = run("learn", *common, *options).json
        assert scores[entry] == pytest.approx(alone["scores"])
        baseline = "previous" if "--by" in options else "mean"  # The first goes by series.
        assert compared["baselines"][baseline] == pytest.approx(alone["baselines"][baseline])


@pytest.mark.parametrize("options", [(), STREAM])
def test_times_with_and_without_a_zone_are_refused(options):
    rows = [["t", "y"], *([f"2024-01-{n + 1:02}T10:00{'Z' * (n < 20)}", n / 3] for n in range(28))]
    message = refused("learn", write(rows), "--target", "y", *options)
    assert "at line 22, column 't', which has no time zone" in message


@pytest.mark.parametrize("options", [[], ["--calendar"]])
def test_a_month_not_yet_seen_is_an_average_month(options):
    days = pd.date_range("2024-01-01", "2024-12-31")
    level = np.array([10.0, 30, 20, *[20] * 9])[days.month - 1] + 5 * (days.day_of_week == 5)
    frame = pd.DataFrame({"day": days, "sold": level + 0.5})
    learned(frame[:91], "--alpha", 0.01, "--task", "regression", "--model", "m.kf", *options)
    predictions = run("predict", saved(frame[91:]), "--model", "m.kf").column("prediction")
    assert abs(predictions - frame.sold[91:]).max() < 3
    assert_close(kf.load("m.kf").predict(frame[91:]), predictions)


def test_the_classifier_of_embeddings_is_that_of_python():
    X = np.random.default_rng(0).normal(size=(200, 6))
    y = X[:, :3].argmax(1)
    options = ("--estimator", "embedding", "--n-nodes", 64, "--batch-size", 50, "--target", "y")
    outcome = run("learn", write_arrays(X, y), *options, "--decoder", "largest", "--model", "m.kf")
    assert outcome.status == 0, outcome.err
    model = kf.EmbeddingClassifier(64, random_state=0, decoder="largest", batch_size=50)
    model.prequential(X, y)
    found = run("predict", "data.csv", "--model", "m.kf").column("probability_1")
    assert_same(found, model.predict_proba(X)[:, 1])
    assert "only classification" in refused("learn", "data.csv", *options, "--task", "regression")


def test_empty_rows_do_not_shift_a_forecast():
    frame = sales(420)
    learned(frame[:400], *STREAM, "--lags", 2, "--model", "m.kf")
    lines = frame[400:].to_csv(index=False).splitlines()
    outcome = run("predict", write("\n".join([*lines[:3], ",,,", *lines[3:]])), "--model", "m.kf")
    expected = np.insert(kf.load("m.kf").predict(frame[400:]), 2, np.nan)
    assert_same(outcome.column("prediction"), expected)


@pytest.mark.parametrize(("start", "may_be_dates"), [(1, False), (45_000, True)])
def test_a_time_may_be_a_plain_number(start, may_be_dates):
    frame = sales(60, gaps=False).assign(when=start + np.arange(60))
    outcome = learned(frame, *STREAM, "--time", "when")
    assert f"{'Dates' if may_be_dates else 'Time':<12}'when'" in outcome.err


@pytest.mark.parametrize(
    ("estimator", "kind", "kept"),
    [("linear", "ForwardRegressor", 74), ("stream", "StreamRegressor", 64)],
)
@pytest.mark.usefixtures("hearing_ctrl_c")
def test_ctrl_c_counts_the_rows_that_the_model_kept(estimator, kind, kept, monkeypatch):
    method = "prequential" if estimator == "linear" else "_beside_baselines"
    original = getattr(getattr(kf, kind), method)

    def interrupted(model, X, y, **options):
        if not model.__sklearn_is_fitted__():
            return original(model, X, y, **options)
        if estimator == "linear":  # A stream model keeps all of a call, or none.
            original(model, X.cut(0, 10), y[:10], **options)
        signal.raise_signal(signal.SIGINT)
        for _ in range(3000):  # The command cuts the step, but does not wake a long sleep.
            time.sleep(0.01)
        return pytest.fail("The step was not cut.")

    monkeypatch.setattr(getattr(kf, kind), method, interrupted)
    outcome = learned(sales(gaps=False), "--estimator", estimator, "--delay", 5, "--model", "m.kf")
    model = kf.load("m.kf")
    assert (outcome.status, model.n_samples_seen_, model.n_pending_) == (130, kept - 5, 5)
    assert f"{kept} learned" in outcome.err
