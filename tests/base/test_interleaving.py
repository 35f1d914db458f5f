"""A thread may lose the processor at any line. Whatever another then does to the model, the two
calls must come out as if one had run after the other."""

import itertools
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_close, class_data

import kforward as kf

PACKAGE = str(Path(kf.__file__).parent)
X, NUMBERS = class_data(60)
Y = np.array(["a", "b", "c"])[NUMBERS]
FAR = 9 * np.ones(X.shape[1])


def as_dict(row):
    return {"kind": "plain", **{f"x{j}": float(value) for j, value in enumerate(row)}}


CALLS = {
    "predict_one": lambda model, row: model.predict_one(row(FAR)),
    "predict_proba_one": lambda model, row: model.predict_proba_one(row(FAR)),
    "learn_one": lambda model, row: model.learn_one(row(X[0]), "a") and None,
    "partial_fit": lambda model, row: model.partial_fit([row(X[0])], ["a"]) and None,
    "predict": lambda model, row: model.predict([row(FAR)]).tolist(),
    "predict_proba": lambda model, row: model.predict_proba([row(FAR)]).tolist(),
    "decision_function": lambda model, row: model.decision_function([row(FAR)]).tolist(),
    "classes_": lambda model, row: model.classes_.tolist(),
    "coef_": lambda model, row: model.coef_.tolist(),
    "a parameter": lambda model, row: setattr(model, "k", 0.5),
}
CHANGES = {
    "a new class": lambda model, row: model.partial_fit([row(FAR)] * 30, ["0"] * 30),
    "swapped labels": lambda model, row: model.rename_classes({"a": "b", "b": "a"}).predict(
        [row(FAR)]
    ),
    "a dropped class": lambda model, row: model.drop_classes("a"),
    "class weights": lambda model, row: model.set_params(class_weight={"a": 5}).predict([row(FAR)]),
    "a new fit": lambda model, row: model.fit([*map(row, X[:9])], Y[:9]),
}


def held(model, row):
    return model.classes_.tolist(), model.n_samples_seen_, model.predict_proba([row(X[1])]).tolist()


def interleaved(model, call, change, place):
    """Runs the change at that place among those where the call is without the model's lock."""
    places, lock, changed = itertools.count(), model._lock, []

    def trace(frame, event, argument):
        if changed or not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        if not lock._is_owned() and next(places) == place:
            changed.append(change())
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        return call(), bool(changed)
    finally:
        sys.settrace(previous)


@pytest.mark.parametrize("row", [np.array, as_dict])
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("call", CALLS)
def test_two_calls_come_out_as_one_after_the_other(call, change, row):
    fitted = pickle.dumps(kf.ForwardClassifier(1.0, k=1).fit([*map(row, X)], Y))

    def start():
        model = pickle.loads(fitted)
        model.predict([row(FAR)])
        return model, lambda: CALLS[call](model, row), lambda: CHANGES[change](model, row)

    model, first, second = start()
    answer, _ = first(), second()
    allowed = [(answer, held(model, row))]
    model, second, first = start()
    first()
    allowed.append((second(), held(model, row)))

    for place in itertools.count():
        model, *calls = start()
        answer, was_changed = interleaved(model, *calls, place)
        if not was_changed:
            break
        assert (answer, held(model, row)) in allowed, place
    assert place > 1


@pytest.mark.parametrize("method", ["fit", "partial_fit", "unlearn"])
def test_a_parameter_that_is_set_during_another_call_takes_effect(method):
    inside, is_set = threading.Event(), threading.Event()

    class SlowRows:
        def __array__(self, dtype=None, copy=None):
            inside.set()
            is_set.wait(0.1)  # In vain, if setting waits for its turn.
            return X[:20]

    model, expected = (kf.ForwardRegressor(1.0, k=0).fit(X, NUMBERS) for _ in range(2))
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(getattr(model, method), SlowRows(), NUMBERS[:20])
        assert inside.wait(60)
        model.k = 1
        is_set.set()
        running.result()
    getattr(expected, method)(X[:20], NUMBERS[:20]).set_params(k=1)
    assert_close(model.predict(X), expected.predict(X))
