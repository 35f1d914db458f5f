"""Labels and class weights, as other libraries hand them over."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, class_data
from sklearn.linear_model import Ridge

import kforward as kf

X, y = class_data(60)
CLASSIFIERS = [kf.ForwardClassifier, kf.StreamClassifier]


class Tensor:
    """Like PyTorch's, it is hashed by its identity, and its items are tensors too."""

    def __init__(self, values):
        self._values = np.asarray(values)
        self.shape = self._values.shape

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self._values, dtype)

    def __iter__(self):
        return map(Tensor, self._values)

    def __len__(self):
        return len(self._values)


class TensorOnAnotherDevice(Tensor):
    def __array__(self, dtype=None, copy=None):
        raise TypeError("Copy the tensor to the host first.")

    def __iter__(self):
        return map(TensorOnAnotherDevice, self._values)

    def tolist(self):
        return self._values.tolist()


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("shape", [(), (1,), (1, 1)])
@pytest.mark.parametrize("wrap", [Tensor, TensorOnAnotherDevice, np.array])
def test_whatever_holds_one_number_is_that_label(kind, shape, wrap):
    labels, model = [wrap(np.reshape(label, shape)) for label in y], kind()
    for row, label in zip(X[:20], labels, strict=False):
        model.learn_one(row, label)
    model.partial_fit(X[20:40], labels[20:40], classes=labels[:9])
    model.partial_fit(X[40:], np.fromiter(labels[40:], object))
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.classes_.dtype.kind == "i"
    if kind is kf.ForwardClassifier:
        assert_close(model.coef_, kind().partial_fit(X, y).coef_)


@pytest.mark.parametrize("wrap", [Tensor, TensorOnAnotherDevice])
def test_tensors_are_inputs_targets_and_weights(wrap):
    weights, targets = 1.0 + y, X.sum(axis=1)
    whole, single, named = (kf.ForwardRegressor(2.0) for _ in range(3))
    whole.fit(wrap(X), wrap(targets), wrap(weights))
    for row, target, weight in zip(wrap(X), wrap(targets), wrap(weights), strict=True):
        single.learn_one(row, target, weight)
        named.learn_one({f"x{n}": cell for n, cell in enumerate(row)}, target, weight)
    for model in (whole, single, named):
        assert_close(model.coef_, Ridge(2.0).fit(X, targets, weights).coef_)


def test_a_tensor_of_several_numbers_is_no_label():
    model = kf.ForwardClassifier().fit(X, Tensor(y))
    with pytest.raises(ValueError, match=r"A label has the shape \(2,\)"):
        model.learn_one(X[0], Tensor([0, 1]))
    assert model.classes_.tolist() == [0, 1, 2]


def test_a_class_weight_that_is_misspelled_is_refused():
    labels = np.where(y > 0, "spam", "ham")
    with pytest.raises(ValueError, match=r"class_weight has the keys \['Spam'\]"):
        kf.ForwardClassifier(class_weight={"Spam": 5}).fit(X, labels)
    for weights, options in [({"Spam": 5}, {}), ({1: 5}, {}), ({"junk": 5}, {"classes": labels})]:
        with pytest.raises(ValueError, match="not among the classes"):
            kf.ForwardClassifier(class_weight=weights).partial_fit(X, labels, **options)
    # Its class may still come, and no present one can have been meant.
    kf.ForwardClassifier(class_weight={"spam": 5, "ham": 1, "eggs": 2}).fit(X, labels)
    model = kf.ForwardClassifier(class_weight={"eggs": 2}).partial_fit(X, labels)
    assert model.classes_.tolist() == ["ham", "spam"]


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("classes", [[0, 1], np.array([1.0, 0.0]), [0, 1, 2], Tensor([0, 1])])
def test_classes_in_the_place_of_the_weights_are_refused(kind, classes):
    with pytest.raises(ValueError, match="Pass it by name"):
        (model := kind()).partial_fit(X[:2], [0, 1], classes)
    assert model.partial_fit(X[:2], [0, 1], sample_weight=[0, 1]).n_samples_seen_ == 2


def test_the_adapter_for_river_passes_weights_that_look_like_classes():
    adapter = kf.river.Classifier()
    adapter.learn_many(pd.DataFrame({"a": [0.0, 1.0]}), pd.Series([1, 2]), pd.Series([1, 2]))
    assert adapter.predict_one({"a": 1.0}) == 2
