import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import assert_close, class_data
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, SGDClassifier

import kforward as kf
from kforward.continual import class_incremental, evaluate

X, y = class_data(300, classes=5)
X_TEST, Y_TEST = X[200:], y[200:]
X, y = X[:200], y[:200]


def stream_of(rows=X, labels=y, **options):
    return class_incremental(rows, labels, **{"batches_per_task": 2, "random_state": 0, **options})


def run(estimator, stream=None, **options):
    return evaluate(estimator, stream or stream_of(), X_TEST, Y_TEST, progress=False, **options)


def test_a_stream_holds_each_row_once_and_no_class_in_two_tasks():
    stream = stream_of(classes_per_task=2, batches_per_task=3, class_order=[4, 2, 0, 1, 3])
    assert [task.tolist() for task in stream.tasks] == [[4, 2], [0, 1], [3]]
    assert len(stream) == 9
    assert sorted(np.concatenate([b for task in stream.batches for b in task])) == list(range(200))
    for number, (rows, labels) in enumerate(stream):
        assert set(labels) == set(stream.tasks[number // 3])
        np.testing.assert_array_equal(rows, X[stream.batches[number // 3][number % 3]])


def test_the_seed_fixes_the_order_and_the_rows_order_does_not():
    def order(*data, **options):
        return np.concatenate(stream_of(*data, **options).tasks).tolist()

    assert order() == order(X[::-1], y[::-1]) != order(random_state=1)
    assert sorted(order(random_state=np.random.default_rng(0))) == order(class_order="sorted")


def test_no_batch_is_empty():
    stream = class_incremental([[0], [1], [2]], [7, 8, 8], batches_per_task=3, class_order="sorted")
    assert [labels.tolist() for _, labels in stream] == [[7], [8], [8]]


class LastLabel:
    """Not a scikit-learn estimator. It answers with the last label that it saw."""

    def partial_fit(self, X, y):
        self.label = y[-1]

    def predict(self, X):
        return [self.label] * len(X)


def test_a_learner_that_forgets_everything():
    result = run(LastLabel(), stream_of(class_order="sorted"))
    np.testing.assert_array_equal(result.R, np.eye(5))
    assert (result.acc, result.bwt, result.fwt) == (0.2, -1, 0)
    assert_close(result.acc_curve, 1 / np.arange(1, 6))
    assert_close(result.accuracy, np.repeat(np.bincount(Y_TEST) / 100, 2))
    assert result.task_ends.tolist() == [1, 3, 5, 7, 9]
    assert result.k.shape == (10, 0)
    assert np.isnan([result.regret, result.kl]).all()
    assert repr(result) == "Evaluation(acc=0.2000, bwt=-1.0000, fwt=0.0000)"


@pytest.mark.parametrize(("k", "lookahead"), [(0.7, "next"), (0.7, None), (0, "next")])
def test_curves_against_direct_solves(k, lookahead):
    stream = stream_of(classes_per_task=2)
    model = kf.ForwardClassifier(2.0, k=k, fit_intercept=False, probability="softmax")
    result = run(model, stream, lookahead=lookahead)
    assert not hasattr(model, "classes_")
    assert result.model.n_samples_seen_ == 200

    def probabilities(rows, labels, ahead):
        classes = np.unique(labels)
        A = 2 * np.eye(4) + rows.T @ rows + k * ahead.T @ ahead
        theta = np.linalg.solve(A, rows.T @ (labels[:, None] == classes))
        table = np.zeros((100, 5))
        table[:, classes] = softmax(X_TEST @ theta, axis=1)
        return table

    batches = list(stream)
    for step in range(6):
        rows, labels = map(np.concatenate, zip(*batches[: step + 1], strict=True))
        ahead = batches[step + 1][0] if lookahead and step < 5 else X[:0]
        table = probabilities(rows, labels, ahead)
        right, seen = table.argmax(axis=1) == Y_TEST, np.isin(Y_TEST, labels)
        assert result.accuracy[step] == right.mean()
        assert_close(result.regret[step], (((table - np.eye(5)[Y_TEST]) / 100) ** 2).sum())
        assert_close(result.kl[step], -np.log(table[seen, Y_TEST[seen]]).mean())
        if step % 2:
            assert_close(
                result.R[step // 2], [right[np.isin(Y_TEST, t)].mean() for t in stream.tasks]
            )
    own, tested = np.isin(y, stream.tasks[1]), np.isin(Y_TEST, stream.tasks[1])
    expert = probabilities(X[own], y[own], X[:0]).argmax(axis=1)
    assert result.independent[1:].tolist() == [(expert == Y_TEST)[tested].mean(), 1]
    assert_close(result.cumulative_regret[-1], result.regret.sum())


def test_both_bayes_traces_of_each_layer():
    model = kf.EdRVFLClassifier(
        n_layers=2, n_nodes=32, k="bayes", batch_size=None, input_scale=X, random_state=0
    )
    result = run(model)
    for step, batch in enumerate(stream_of()):
        model.partial_fit(*batch)
        assert_close(result.k_recomputed[step], model.k_recomputed_)
        assert_close(result.k[step], model.k_)
    assert (result.k[1:] != result.k_recomputed[1:]).all()


def test_a_scikit_learn_classifier_is_given_its_classes():
    stream = stream_of(classes_per_task=2)
    model = SGDClassifier("log_loss", alpha=0.1, random_state=0)
    result = run(model, stream)
    for batch in stream:
        model.partial_fit(*batch, classes=range(5))
    assert result.accuracy[-1] == model.score(X_TEST, Y_TEST)
    assert np.isfinite([*result.regret, result.fwt]).all()


@pytest.mark.parametrize(
    "convert",
    [
        lambda rows: pd.DataFrame(rows, columns=list("abcd"), index=range(len(rows), 0, -1)),
        lambda rows: pl.DataFrame(rows, schema=list("abcd"), orient="row"),
        sparse.coo_matrix,
        np.ndarray.tolist,
    ],
)
def test_any_table_and_any_labels(convert):
    names = np.array(list("pqrst"))
    stream = stream_of(convert(X), pd.Series(names[y]), classes_per_task=2)
    model = kf.ForwardClassifier()
    result = evaluate(model, stream, convert(X_TEST), names[Y_TEST].tolist(), progress=False)
    expected = run(model, stream_of(classes_per_task=2))
    assert_close(result.R, expected.R)
    assert result.fwt == expected.fwt


def test_skipped_rows_and_untaught_classes_count_as_wrong():
    rows = np.vstack([X_TEST, np.full((1, 4), np.nan), X_TEST[:1]])
    model = kf.ForwardClassifier(on_missing="skip")
    result = evaluate(model, stream_of(), rows, [*Y_TEST, 0, 99], progress=False)
    assert_close(102 * result.accuracy, 100 * run(model).accuracy)


def test_what_is_undefined_is_nan():
    assert np.isnan(run(kf.ForwardClassifier(), independent=False).fwt)
    single = run(kf.ForwardClassifier(), stream_of(classes_per_task=5))
    assert np.isnan([single.bwt, single.fwt]).all()


def test_the_progress_bar_counts_the_experts_too(capsys):
    evaluate(LastLabel(), stream_of(classes_per_task=2), X_TEST, Y_TEST, progress="name")
    shown = capsys.readouterr().err
    assert "name" in shown
    assert "8/8" in shown
    run(LastLabel())
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stream_of(classes_per_task=0), "classes_per_task"),
        (lambda: stream_of(class_order="size"), "class_order"),
        (lambda: stream_of(class_order=[0, 1, 2, 3]), "lists 4 0 times"),
        (lambda: stream_of(class_order=range(6)), "lists 5 which y lacks"),
        (lambda: stream_of(X[1:]), "one label for each row"),
        (lambda: stream_of(X[:2], [1, None]), "no label at row 1"),
        (lambda: run(LogisticRegression()), "partial_fit"),
        (lambda: run(kf.ForwardRegressor()), "classifier"),
        (lambda: run(LastLabel(), [(X, y)]), "class_incremental"),
        (lambda: run(LastLabel(), lookahead="last"), "lookahead"),
        (lambda: run(LastLabel(), stream_of(X, y + 1)), r"no row of the task \[5\]"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
