"""The life of a text classifier: teach, correct, reject, export and serve.

    python examples/add_intents.py ["a sentence to classify" ...]

The data is PolyAI's Banking77 (Casanueva et al. 2020, CC BY 4.0): text/banking77_*.csv.gz in the
folder that KFORWARD_DATA names, or else the authors' copy. Needs sentence-transformers.
"""

import argparse
import csv
import gzip
import io
import os
import tempfile
import urllib.request
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm.auto import tqdm

import kforward as kf

Embedder = Callable[[list[str]], NDArray]

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = ["When will my new card arrive?", "How long should I roast a chicken?"]
BRANCH_TEXTS = [
    "What time does the branch open?",
    "Are you open on Sundays?",
    "When does your office close today?",
    "What are the bank's opening hours?",
    "Is the branch open over the holidays?",
]
BRANCH_QUESTION = "Until when is the branch open on Saturday?"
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


def load_embedder(name: str) -> Embedder:
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(name)
    return lambda texts: encoder.encode(texts, normalize_embeddings=True)


def teach(embed: Embedder, X_test: NDArray, test_intents: NDArray) -> kf.EmbeddingClassifier:
    """One intent at a time, without going back to earlier texts."""
    texts, intents = load_banking77("train")
    model = kf.EmbeddingClassifier(random_state=0)
    names = np.unique(intents)
    for count, intent in enumerate(tqdm(names, unit="intent"), start=1):
        own = intents == intent
        model.partial_fit(embed(texts[own].tolist()), intents[own])

        if count % 20 == 0 or count == len(names):
            known = np.isin(test_intents, model.classes_)
            accuracy = model.score(X_test[known], test_intents[known])
            tqdm.write(f"{count} intents: {accuracy:.2%} of {known.sum()} test texts right")
    return model


def correct(model: kf.EmbeddingClassifier, embed: Embedder) -> None:
    """Five texts of a new intent are taught under a wrong one, and then put right."""
    X, asked = embed(BRANCH_TEXTS), embed([BRANCH_QUESTION])
    wrong = model.classes_[0]
    model.partial_fit(X, [wrong] * len(X))
    print(f"Taught wrongly, {BRANCH_QUESTION!r} is {model.predict(asked)[0]}")
    model.relabel(X, wrong, "opening_hours")
    print(f"Corrected, it is {model.predict(asked)[0]}")


def serve(path: Path, embed: Embedder, sentences: list[str]) -> None:
    """This is all that a server needs: the small file, and the embedder."""
    model, X = kf.load(path), embed(sentences)
    for sentence, row, known in zip(
        sentences, model.predict_proba(X), model.is_known(X), strict=True
    ):
        answer = f"{model.classes_[row.argmax()]} ({row.max():.0%})" if known else "none of these"
        print(f"{sentence!r}: {answer}")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--model", default=EMBEDDER)
    parser.add_argument("--save", type=Path, help="keep the classifier, which can learn, here")
    parser.add_argument("--export", type=Path, help="keep the small file that only predicts here")
    arguments = parser.parse_args(argv)
    test_texts, test_intents = load_banking77("test")
    embed = load_embedder(arguments.model)
    X_test = embed(test_texts.tolist())

    model = teach(embed, X_test, test_intents)
    correct(model, embed)
    print(f"is_known keeps {model.is_known(X_test).mean():.1%} of the test texts")
    if arguments.save:
        model.save(arguments.save)
    with tempfile.TemporaryDirectory() as folder:
        path = arguments.export or Path(folder, "intents.kf")
        model.export(path)
        print(f"Exported to {path.stat().st_size / 1e6:.1f} MB")
        serve(path, embed, arguments.sentences)


if __name__ == "__main__":
    main()
