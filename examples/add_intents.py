"""Add intents to a text classifier one at a time, without going back to earlier texts.

    python examples/add_intents.py ["a sentence to classify" ...]

The data is PolyAI's Banking77 (Casanueva et al. 2020, CC BY 4.0): text/banking77_*.csv.gz in the
folder that KFORWARD_DATA names, or else the authors' copy. Needs sentence-transformers.
"""

import argparse
import csv
import gzip
import io
import os
import urllib.request
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm.auto import tqdm

import kforward as kf

DATA = Path(os.environ.get("KFORWARD_DATA", Path(__file__).resolve().parents[2] / "shared/data"))
SOURCE = "https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/master/banking_data"


def load_banking77(part: str) -> tuple[NDArray, NDArray]:
    """The texts, and their intents."""
    path = DATA / f"text/banking77_{part}.csv.gz"
    if path.exists():
        content = gzip.decompress(path.read_bytes())
    else:
        try:
            with urllib.request.urlopen(f"{SOURCE}/{part}.csv", timeout=60) as response:
                content = response.read()
        except OSError as error:
            raise SystemExit(
                f"{path} does not exist, and {SOURCE} cannot be reached ({error}). Set "
                f"KFORWARD_DATA to a folder that has text/{path.name}."
            ) from None
    _, *rows = csv.reader(io.StringIO(content.decode(), newline=""))
    texts, intents = np.array(rows).T
    return texts, intents


def load_embedder(name: str) -> Callable[[list[str]], NDArray]:
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(name)
    return lambda texts: encoder.encode(texts, normalize_embeddings=True)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sentences", nargs="*", default=["When will my new card arrive?"])
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--save", type=Path, help="keep the classifier in this file")
    arguments = parser.parse_args(argv)
    texts, intents = load_banking77("train")
    test_texts, test_intents = load_banking77("test")
    embed = load_embedder(arguments.model)
    X_test = embed(test_texts.tolist())

    model = kf.EmbeddingClassifier(random_state=0)
    names = np.unique(intents)
    for count, intent in enumerate(tqdm(names, unit="intent"), start=1):
        own = intents == intent
        model.partial_fit(embed(texts[own].tolist()), intents[own])

        if count % 20 == 0 or count == len(names):
            known = np.isin(test_intents, model.classes_)
            accuracy = model.score(X_test[known], test_intents[known])
            tqdm.write(f"{count} intents: {accuracy:.2%} of {known.sum()} test texts right")

    probabilities = model.predict_proba(embed(arguments.sentences))
    for sentence, row in zip(arguments.sentences, probabilities, strict=True):
        print(f"{sentence!r}: {model.classes_[row.argmax()]} ({row.max():.0%})")
    if arguments.save:
        model.save(arguments.save)


if __name__ == "__main__":
    main()
