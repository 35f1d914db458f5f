"""Class-incremental streams, and the evaluation of any classifier that has ``partial_fit``."""

import inspect
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.utils import _safe_indexing, check_random_state
from tqdm.auto import tqdm

from kforward import metrics
from kforward._base.ranges import Choice, Switch, Whole
from kforward._data.arrays import Floats, as_table
from kforward._data.frames import Tabular
from kforward._data.labels import Classes, read_labels
from kforward._models.classifier import Classifier

__all__ = ["Evaluation", "Stream", "class_incremental", "evaluate"]

_Indices = NDArray[np.intp]


@dataclass(frozen=True, eq=False, repr=False)
class Stream:
    """Labelled rows, cut into tasks and batches. `class_incremental` makes one.

    Iterating gives each batch as ``(X, y)``, with no sign of where a task ends.

    Attributes
    ----------
    X, y
        All the rows and their labels, in their original order.
    tasks : list of ndarray
        The classes of each task.
    batches : list of lists of ndarray
        For each task, the row numbers of each of its batches.
    """

    X: Tabular
    y: NDArray[Any]
    tasks: list[NDArray[Any]]
    batches: list[list[_Indices]]

    def __len__(self) -> int:
        return sum(map(len, self.batches))

    def __iter__(self) -> Iterator[tuple[Any, NDArray[Any]]]:
        for task in self.batches:
            for rows in task:
                yield _safe_indexing(self.X, rows), self.y[rows]

    def __repr__(self) -> str:
        return f"Stream({len(self.y)} rows, {len(self.tasks)} tasks, {len(self)} batches)"


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """What `evaluate` measured. Each curve has one value a batch, from just after learning it.

    Attributes
    ----------
    R : ndarray of shape (n_tasks, n_tasks)
        ``R[i, j]`` is the accuracy on the test rows of task j after the last batch of task i.
    independent : ndarray of shape (n_tasks,)
        The accuracy on each task of a model that learned only that task. NaN for the first, which
        FWT leaves out, and with ``independent=False``.
    task_ends : ndarray of shape (n_tasks,)
        The index of each task's last batch.
    accuracy : ndarray of shape (n_batches,)
        Immediate accuracy (70), on all test rows.
    regret : ndarray of shape (n_batches,)
        Immediate regret (71), on all test rows. NaN without ``predict_proba``.
    kl : ndarray of shape (n_batches,)
        KL divergence, on the test rows of the classes so far. NaN without ``predict_proba``.
    k, k_recomputed : ndarray of shape (n_batches, n_layers)
        The model's ``k_`` and ``k_recomputed_``. No columns for other libraries' estimators.
    fit_seconds, predict_seconds : ndarray of shape (n_batches,)
        The time spent in learning, and in predicting the test rows.
    model
        The estimator that learned the stream.
    """

    R: Floats
    independent: Floats
    task_ends: _Indices
    accuracy: Floats
    regret: Floats
    kl: Floats
    k: Floats
    k_recomputed: Floats
    fit_seconds: Floats
    predict_seconds: Floats
    model: Any = None

    @property
    def acc(self) -> float:
        """ACC (67)."""
        return metrics.acc(self.R)

    @property
    def bwt(self) -> float:
        """BWT (68); NaN for a single task."""
        return metrics.bwt(self.R) if len(self.R) > 1 else np.nan

    @property
    def fwt(self) -> float:
        """FWT (69); NaN for a single task, or with ``independent=False``."""
        return np.nan if np.isnan(self.independent[-1]) else metrics.fwt(self.R, self.independent)

    @property
    def acc_curve(self) -> Floats:
        """ACC after each task, over the tasks so far."""
        return np.array([self.R[task, : task + 1].mean() for task in range(len(self.R))])

    @property
    def cumulative_regret(self) -> Floats:
        """The running sum of ``regret``."""
        return metrics.cumulative_regret(self.regret)

    def __repr__(self) -> str:
        return f"Evaluation(acc={self.acc:.4f}, bwt={self.bwt:.4f}, fwt={self.fwt:.4f})"


def class_incremental(
    X: Tabular,
    y: Tabular,
    *,
    classes_per_task: int = 1,
    batches_per_task: int = 1,
    class_order: Any = "random",
    random_state: Any = None,
) -> Stream:
    """Cut a data set into tasks that share no class, and each task into batches.

    Parameters
    ----------
    X : array-like, dataframe or sparse matrix of shape (n_rows, n_features)
    y : array-like of shape (n_rows,)
    classes_per_task : int, default=1
        The last task may have fewer.
    batches_per_task : int, default=1
        A task's rows are shuffled, and shared out evenly. No batch is empty, so a tiny task may
        have fewer.
    class_order : "random", "sorted" or a list of all the classes, default="random"
    random_state : int, RandomState, Generator or None, default=None

    Examples
    --------
    >>> stream = class_incremental([[0], [1], [2]], ["b", "a", "b"], class_order="sorted")
    >>> [labels.tolist() for rows, labels in stream]
    [['a'], ['b', 'b']]
    """
    per_task = Whole().number("classes_per_task", classes_per_task)
    pieces = Whole().number("batches_per_task", batches_per_task)
    X, labels = _labelled_rows(X, y, "X", "y")
    is_generator = isinstance(random_state, np.random.Generator)
    random = random_state if is_generator else check_random_state(random_state)
    classes, numbers = Classes().encode(labels)
    if not isinstance(class_order, str):
        order = _given_order(classes, class_order)
    elif Choice(("random", "sorted")).check("class_order", class_order) == "random":
        order = random.permutation(classes.order)
    else:
        order = classes.order
    tasks, batches = [], []
    for first in range(0, len(order), per_task):
        members = order[first : first + per_task]
        rows = random.permutation(np.flatnonzero(np.isin(numbers, members)))
        tasks.append(classes.labels[members])
        batches.append(np.array_split(rows, min(pieces, len(rows))))
    return Stream(X, labels, tasks, batches)


def evaluate(
    estimator: Any,
    stream: Stream,
    X_test: Tabular,
    y_test: Tabular,
    *,
    lookahead: str | None = "next",
    independent: bool = True,
    progress: bool | str = True,
) -> Evaluation:
    """Teach a fresh copy of a classifier one batch at a time, and test it after each.

    The classifier is never told where a task ends, or to which task a test row belongs.

    Parameters
    ----------
    estimator
        Anything with ``partial_fit`` and ``predict``; it is cloned, not changed. Another library's
        is given all the classes in its first call, if it takes ``classes``. For the paper's Bayes
        rule, give ours ``batch_size=None``, which makes each batch one step.
    stream : Stream
    X_test, y_test
        Test rows, with at least one for each task.
    lookahead : "next", "row" or None, default="next"
        What our estimators' forward term looks at in a test. ``"next"`` is the paper's choice: the
        next batch of the stream, without its labels, and nothing after the last. The other two
        are as in ``predict``.
    independent : bool, default=True
        Also teach a fresh copy each task alone, which FWT needs. A task of one class costs
        nothing: its expert is always right.
    progress : bool or str, default=True
        Show a progress bar; a string labels it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> import kforward as kf
    >>> X, y = load_iris(return_X_y=True)
    >>> stream = class_incremental(X[::2], y[::2], class_order="sorted")
    >>> model = kf.EdRVFLClassifier(n_nodes=128, random_state=0)
    >>> evaluate(model, stream, X[1::2], y[1::2], progress=False).acc > 0.9
    True
    """
    if _is_regressor(estimator) or not hasattr(estimator, "partial_fit"):
        raise TypeError(
            f"estimator must be a classifier with partial_fit; got {type(estimator).__name__}."
        )
    if not isinstance(stream, Stream):
        raise TypeError(f"stream must come from class_incremental; got {type(stream).__name__}.")
    if lookahead is not None:
        Choice(("next", "row")).check("lookahead", lookahead)
    X_test, y_test = _labelled_rows(X_test, y_test, "X_test", "y_test")
    classes = Classes(np.concatenate(stream.tasks))
    test_numbers = classes.encode(y_test)[1]
    task_rows = [np.flatnonzero(np.isin(test_numbers, classes.encode(t)[1])) for t in stream.tasks]
    for members, rows in zip(stream.tasks, task_rows, strict=True):
        if len(rows) == 0:
            raise ValueError(
                f"y_test has no row of the task {members.tolist()}, so its accuracy is undefined. "
                "Split the data with stratify=y."
            )

    Switch().check("independent", independent)
    experts = [t for t in range(1, len(task_rows)) if independent and len(stream.tasks[t]) > 1]
    alone = np.full(len(task_rows), 1.0 if independent else np.nan)
    alone[0] = np.nan
    with tqdm(
        total=len(stream) + sum(len(stream.batches[task]) for task in experts),
        desc=progress if isinstance(progress, str) else None,
        unit="batch",
        disable=not progress,
    ) as bar:
        measured = _follow(_Learner(estimator, stream), X_test, y_test, task_rows, lookahead, bar)
        for task in experts:
            own = Stream(stream.X, stream.y, [stream.tasks[task]], [stream.batches[task]])
            expert, rows = _Learner(estimator, own), task_rows[task]
            for batch in own:
                expert.learn(*batch)
                bar.update()
            ahead = None if lookahead == "next" else lookahead
            predicted = expert.predict(_safe_indexing(X_test, rows), ahead)
            alone[task] = metrics.immediate_accuracy(y_test[rows], predicted)
    return Evaluation(independent=alone, **measured)


class _Learner:
    """A fresh copy of an estimator, behind calls that are the same for ours and for others'."""

    def __init__(self, estimator: Any, stream: Stream) -> None:
        self.stream = stream
        self.model = clone(estimator, safe=False)
        self.is_ours = isinstance(self.model, Classifier)
        self.first_arguments = {}
        if not self.is_ours and _takes_classes(self.model):
            classes = Classes(np.concatenate(stream.tasks))
            self.first_arguments = {"classes": classes.labels[classes.order]}

    def learn(self, X: Tabular, y: NDArray[Any]) -> None:
        self.model.partial_fit(X, y, **self.first_arguments)
        self.first_arguments = {}

    def predict(self, X: Tabular, lookahead: Any) -> Any:
        return self.model.predict(X, lookahead) if self.is_ours else self.model.predict(X)

    def test(self, X: Tabular, lookahead: Any) -> tuple[Any, Floats | None]:
        """Labels, and probabilities if the model has them."""
        if self.is_ours:  # One pass gives both: our probabilities rank classes as predict does.
            probabilities = self.model.predict_proba(X, lookahead)
            if np.isfinite(probabilities).all():
                return self.model.classes_[probabilities.argmax(axis=1)], probabilities
            return self.predict(X, lookahead), None  # Some rows were skipped.
        labels = np.asarray(self.model.predict(X))
        if not (hasattr(self.model, "predict_proba") and hasattr(self.model, "classes_")):
            return labels, None
        probabilities = np.asarray(self.model.predict_proba(X))
        # A model that has seen one class may answer 0/0, or give a second column for the rest.
        usable = probabilities.shape[1:] == (len(self.model.classes_),) and np.allclose(
            probabilities.sum(axis=1), 1, rtol=0, atol=1e-3
        )
        return labels, probabilities if usable else None

    def read(self, attribute: str) -> Floats:
        return np.atleast_1d(getattr(self.model, attribute)) if self.is_ours else np.empty(0)


def _follow(
    learner: _Learner,
    X_test: Tabular,
    y_test: NDArray[Any],
    task_rows: Sequence[_Indices],
    lookahead: str | None,
    bar: Any,
) -> dict[str, Any]:
    """Learn the whole stream. Returns the fields of an `Evaluation`, except the experts'."""
    task_ends = np.cumsum([len(task) for task in learner.stream.batches]) - 1
    classes, test_numbers = Classes().encode(y_test)
    seen = np.zeros(len(y_test), bool)
    steps: list[dict[str, Any]] = []
    R = []
    batches = iter(learner.stream)
    batch = next(batches, None)
    while batch is not None:
        start = time.perf_counter()
        learner.learn(*batch)
        fit_seconds = time.perf_counter() - start
        seen |= np.isin(test_numbers, classes.encode(batch[1])[1])

        batch = next(batches, None)
        ahead = lookahead if lookahead != "next" else None if batch is None else batch[0]
        start = time.perf_counter()
        labels, probabilities = learner.test(X_test, ahead)
        predict_seconds = time.perf_counter() - start

        regret = kl = np.nan
        if probabilities is not None:
            columns = learner.model.classes_
            regret = metrics.immediate_regret(y_test, probabilities, columns)
            if seen.any():
                kl = metrics.kl_divergence(y_test[seen], probabilities[seen], columns)
        if len(steps) in task_ends:
            R.append([metrics.immediate_accuracy(y_test[rows], labels[rows]) for rows in task_rows])
        steps.append(
            {
                "accuracy": metrics.immediate_accuracy(y_test, labels),
                "regret": regret,
                "kl": kl,
                "k": learner.read("k_"),
                "k_recomputed": learner.read("k_recomputed_"),
                "fit_seconds": fit_seconds,
                "predict_seconds": predict_seconds,
            }
        )
        bar.set_postfix_str(f"accuracy {steps[-1]['accuracy']:.1%}", refresh=False)
        bar.update()
    curves = {name: np.array([step[name] for step in steps]) for name in steps[0]}
    return {"R": np.array(R), "task_ends": task_ends, "model": learner.model, **curves}


def _is_regressor(estimator: Any) -> bool:
    return hasattr(estimator, "__sklearn_tags__") and bool(is_regressor(estimator))


def _takes_classes(model: Any) -> bool:
    parameters = inspect.signature(model.partial_fit).parameters
    # scikit-learn's wrappers pass keywords on to the estimator inside them.
    forwards = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return "classes" in parameters or forwards


def _labelled_rows(X: Tabular, y: Tabular, X_name: str, y_name: str) -> tuple[Any, NDArray[Any]]:
    """Rows that can be picked by number, and their labels. Dataframes keep their column names."""
    if sparse.issparse(X):
        X = X.tocsr()
    elif not hasattr(X, "shape"):
        X = as_table(X, X_name)
    labels, missing = read_labels(y, True, y_name)
    if missing is not None:
        raise ValueError(f"{y_name} has no label at row {missing.argmax()}. Remove such rows.")
    if len(labels) == 0 or X.shape[:1] != labels.shape:
        raise ValueError(
            f"{X_name} has the shape {X.shape}, and {y_name} has {len(labels)} labels. Pass one "
            "label for each row, and at least one row."
        )
    return X, labels


def _given_order(classes: Classes, class_order: Any) -> _Indices:
    wider, order = classes.encode(read_labels(class_order, False, "class_order")[0])
    counts = np.bincount(order, minlength=len(wider))
    for number, count in enumerate(counts):
        if count != 1 or number >= len(classes):
            fault = "which y lacks" if number >= len(classes) else f"{count} times"
            raise ValueError(
                f"class_order must list each class of y once, but lists {wider.keys[number]!r} "
                f"{fault}."
            )
    return order.astype(np.intp)
