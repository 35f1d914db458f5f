"""The data sets: from the data folder, or else from their public sources."""

import contextlib
import runpy
from pathlib import Path

import data_sets
import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import fetch_openml

from benchmarks import common

Labelled = tuple[NDArray[np.floating], NDArray[np.integer]]

OPENML_IDS = {
    "page_blocks": 30,
    "glass": 41,
    "segmentation": 36,
    "wine_white": 40498,
    "pendigits": 32,
    "yeast": 181,
    "letters": 6,
    "plant_margin": 1491,
}
CIFAR_FEATURES = "cifar100/dinov2_small.npz"


def uci(name: str) -> Labelled:
    with contextlib.suppress(data_sets.MissingData):
        return data_sets.uci(name)
    path = data_sets.DATA / f"uci/{name}.csv.gz"
    try:
        X, labels = fetch_openml(
            data_id=OPENML_IDS[name], return_X_y=True, as_frame=False, parser="liac-arff"
        )
    except OSError as error:
        raise SystemExit(
            f"{path} does not exist, and OpenML cannot be reached ({error}). Set KFORWARD_DATA to "
            f"a folder that has uci/{name}.csv.gz: a header, then rows with a whole number last."
        ) from None
    if all(label.isdecimal() for label in labels):  # So that 10 sorts after 9.
        labels = labels.astype(int)
    return X, np.unique(labels, return_inverse=True)[1]


def _train_and_test(path: Path) -> tuple[Labelled, Labelled]:
    with np.load(path) as arrays:
        train, test = (
            (arrays[f"X_{part}"].astype(np.float32), arrays[f"y_{part}"].astype(int))
            for part in ("train", "test")
        )
    return train, test


def cifar_features(path: Path | None) -> tuple[Labelled, Labelled]:
    """The training and test rows."""
    made = common.ROOT / "build" / CIFAR_FEATURES
    places = [path] if path else [data_sets.DATA / CIFAR_FEATURES, made]
    for place in places:
        if place.exists():
            return _train_and_test(place)
    raise SystemExit(
        f"{places[0]} does not exist. Set KFORWARD_DATA to a folder that has {CIFAR_FEATURES}, or "
        "make the features from the public images with: python -m benchmarks.paper.cifar_features"
    )


def banking_embeddings() -> tuple[Labelled, Labelled]:
    """The training and test rows, through all-MiniLM-L6-v2. They are kept for the next run."""
    kept = common.ROOT / "build/banking77/minilm.npz"
    if not kept.exists():
        example = runpy.run_path(str(common.ROOT / "examples/add_intents.py"))
        embed, arrays = example["load_embedder"](example["EMBEDDER"]), {}
        for part in "train", "test":
            texts, intents = example["load_banking77"](part)
            arrays[f"X_{part}"] = embed(texts.tolist())
            arrays[f"y_{part}"] = np.unique(intents, return_inverse=True)[1]
        kept.parent.mkdir(parents=True, exist_ok=True)
        np.savez(kept, **arrays)
    return _train_and_test(kept)


def blobs(rows: int, classes: int, features: int = 8) -> Labelled:
    """What stands in for a data set under --small."""
    rng = np.random.default_rng(0)
    y = np.arange(rows) % classes
    return 1.5 * rng.normal(size=(classes, features))[y] + rng.normal(size=(rows, features)), y
