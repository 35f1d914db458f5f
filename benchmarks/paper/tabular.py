"""Case 2 of the paper: eight tabular sets, learned one class at a time (Table 2, Figures 3 and 4).

Four folds of 60% training, 15% validation and 25% test rows. SMAC3 tunes one network for each set
on the validation rows, and the paper's three styles share it.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib import pyplot
from sklearn.model_selection import StratifiedKFold, train_test_split
from tqdm.auto import tqdm

import kforward as kf
from benchmarks.paper import data, report, runs, search
from benchmarks.paper.search import Settings
from kforward.continual import Evaluation, Stream

# Table 2: edRVFL-R, edRVFL-kF and edRVFL-kF-Bayes.
PAPER = {
    "page_blocks": (95.68, 96.08, 95.90),
    "glass": (68.56, 68.56, 68.86),
    "segmentation": (89.03, 89.03, 89.21),
    "wine_white": (60.29, 60.75, 61.03),
    "pendigits": (96.33, 96.89, 97.51),
    "yeast": (59.79, 59.97, 58.81),
    "letters": (93.27, 93.61, 94.36),
    "plant_margin": (77.92, 80.38, 79.83),
}
# No search can tune a fixed k by final accuracy, which by (14) does not depend on it. 0.6 is the
# paper's best in Case 1.
STYLES: dict[str, Settings] = {
    "edRVFL-R": {"k": 0},
    "edRVFL-kF": {"k": 0.6},
    "edRVFL-kF-Bayes": {"k": "bayes", "batch_size": None},
}
COLUMNS = (*STYLES, "offline", "defaults")
TRIALS = 100
FINALISTS = 4
# What a trial may spend on one fold. Small sets can afford wider networks, up to a limit.
FIT_FLOPS = 5e10
MOST_ROW_FLOPS = 2e7
KERNEL_NODES = 8192


@dataclass(frozen=True)
class Fold:
    seed: int  # Of the class order and of the random layers.
    train: data.Labelled
    validation: data.Labelled
    test: data.Labelled

    def stream(self) -> Stream:
        return kf.continual.class_incremental(
            *self.train, batches_per_task=2, random_state=self.seed
        )


def make_folds(X: np.ndarray, y: np.ndarray) -> list[Fold]:
    folds = []
    splits = StratifiedKFold(4, shuffle=True, random_state=0).split(X, y)
    for seed, (rest, test) in enumerate(splits):
        parts = train_test_split(rest, test_size=0.2, stratify=y[rest], random_state=seed)
        folds.append(Fold(seed, *((X[rows], y[rows]) for rows in (*parts, test))))
    return folds


def network(settings: Settings, fold: Fold, **style: Any) -> Any:
    """The paper's method: no intercept, a numeric λ, and the mean of the layers' softmaxes."""
    X, mixed = fold.train[0], settings["mixed"]
    spread = X.std(axis=0)
    if settings["scaling"] == "range":  # Columns count by their range, at the same total variance.
        ranges = np.where(spread > 0, np.ptp(X, axis=0), 1)
        spread = ranges * np.sqrt(np.mean((spread / ranges) ** 2))
    # weight_scale="auto" mixes scales around 1.7. Scaling the inputs moves the whole range.
    unit = 1.7 / settings["scale"] if mixed else 1.0
    return kf.EdRVFLClassifier(
        settings["penalty"] * settings["n_nodes"],
        nodes="random",
        n_layers=settings["n_layers"],
        n_nodes=settings["n_nodes"],
        activation=settings["activation"],
        weight_scale="auto" if mixed else settings["scale"],
        input_scale=(X.mean(axis=0), unit * spread),
        fit_intercept=False,
        probability="softmax",
        random_state=fold.seed,
        **style,
    )


class DataSet:
    def __init__(self, name: str, store: runs.Store, trials: int, small: bool) -> None:
        self.name, self.store, self.trials, self.small = name, store, trials, small
        X, y = data.blobs(160, 4) if small else data.uci(name)
        self.folds, self.data_key = make_folds(X, y), runs.fingerprint(X, y)

    def piece(self, step: str, settings: object, compute: Any) -> Any:
        return self.store.get(f"{self.name} {step}", [self.data_key, settings], compute)

    def validate(self, settings: Settings) -> float:
        """The mean accuracy on the folds' validation rows."""

        def accuracy(fold: Fold) -> float:
            # One fit serves: with a fixed k, a stream ends at this model.
            return network(settings, fold, k=0).fit(*fold.train).score(*fold.validation)

        table = self.piece("validation", settings, lambda: list(map(accuracy, self.folds)))
        return float(np.mean(table).round(12))

    def sized(self, proposal: Settings) -> Settings:
        """A network whose width is the proposed share of the most that a trial can afford."""
        flops = 2e3 if self.small else min(MOST_ROW_FLOPS, FIT_FLOPS / len(self.folds[0].train[1]))
        settings = dict(proposal)
        widest = (flops / (4 * settings["n_layers"] - 2)) ** 0.5  # A row costs (4L − 2)·N² flops.
        settings["n_nodes"] = 8 * max(1, round(settings.pop("width") * widest / 8))
        return settings

    def tune(self) -> Settings:
        def error(proposal: Settings) -> float:
            return 1 - self.validate(self.sized(proposal))

        ranked = search.ranked_proposals(error, self.trials, self.name, self.piece)
        finalists = [self.sized(proposal) for proposal in ranked[:FINALISTS]]
        # Twice the width is too dear to search at. Ties go to the wider network, which depends less
        # on its seed.
        wider = [{**settings, "n_nodes": 2 * settings["n_nodes"]} for settings in finalists]
        return max([*wider, finalists[0], *self.kernel_like()], key=self.validate)

    def kernel_like(self) -> list[Settings]:
        """Layers with over twice as many nodes as rows, which act like a kernel machine.

        A narrow network fits worst near as many nodes as rows, so no search is drawn across.
        """
        if self.small or 2 * len(self.folds[0].train[1]) > KERNEL_NODES:
            return []
        layer = self.sized({**search.START, "n_layers": 1}) | {"n_nodes": KERNEL_NODES}
        return [
            {**layer, "scale": scale, "penalty": penalty}
            for scale in (1.5, 3.0, 6.0)
            for penalty in (0.01, 0.1, 1.0)
        ]

    def test(self, column: str, settings: Settings) -> list[float]:
        """The final accuracy on each fold's test rows, in percent."""

        def accuracy(fold: Fold) -> float:
            X, y = fold.test
            if column == "offline":
                return 100 * network(settings, fold, k=0).fit(*fold.train).score(X, y)
            if column == "defaults":
                size = {"nodes": "random", "n_nodes": 16 if self.small else 1024}
                model, lookahead = kf.EdRVFLClassifier(random_state=fold.seed, **size), "row"
            else:
                model, lookahead = network(settings, fold, **STYLES[column]), None
            for batch in fold.stream():
                model.partial_fit(*batch)
            return 100 * kf.metrics.immediate_accuracy(y, model.predict(X, lookahead))

        key = None if column == "defaults" else [settings, STYLES.get(column)]
        return [
            self.piece(f"{column} fold {fold.seed}", key, partial(accuracy, fold))
            for fold in tqdm(self.folds, f"{self.name}, {column}", unit="fold", leave=False)
        ]

    def curves(self, style: str, settings: Settings) -> Evaluation:
        fold = self.folds[0]

        def follow() -> dict[str, Any]:
            model = network(settings, fold, **STYLES[style])
            return runs.pack(
                kf.continual.evaluate(model, fold.stream(), *fold.test, progress=style)
            )

        return runs.unpack(self.piece(f"{style} curves", [settings, STYLES[style]], follow))


def accuracy_table(accuracies: dict[str, dict[str, list[float]]]) -> str:
    rows = [
        [name, *(f"{value:.2f}" for value in PAPER[name]), *map(report.spread, own.values())]
        for name, own in accuracies.items()
    ]
    means = {name: [*PAPER[name], *map(np.mean, own.values())] for name, own in accuracies.items()}
    for label, left_out in (("mean", None), ("mean without segmentation", "segmentation")):
        if kept := [values for name, values in means.items() if name != left_out]:
            rows.append([label, *(f"{value:.2f}" for value in np.mean(kept, axis=0))])
    reached = np.sum([np.array(v[3:]) >= max(v[:3]) for v in means.values()], axis=0)
    rows.append(["sets at or above the paper's best", "", "", "", *reached])
    header = ["set", "paper R", "paper kF", "paper Bayes", *COLUMNS]
    return report.table("Final test accuracy (%), over four folds", header, rows)


def main(argv: list[str] | None = None) -> None:
    parser = runs.parser(__doc__)
    parser.add_argument("--sets", nargs="+", choices=list(PAPER), metavar="NAME")
    parser.add_argument("--trials", type=int, help=f"SMAC's, for each set (default: {TRIALS})")
    arguments = parser.parse_args(argv)
    trials = (1 if arguments.small else TRIALS) if arguments.trials is None else arguments.trials
    if trials < 1:
        parser.error("--trials must be at least 1")
    store = runs.Store(arguments, "tabular")
    names = arguments.sets or (["letters"] if arguments.small else list(PAPER))
    sets = {name: DataSet(name, store, trials, arguments.small) for name in names}

    chosen, accuracies = {}, {}
    for name, own in tqdm(sets.items(), unit="set"):
        chosen[name] = own.tune()
        accuracies[name] = {column: own.test(column, chosen[name]) for column in COLUMNS[:-1]}
    curves = {}
    if "letters" in sets:
        curves = {style: sets["letters"].curves(style, chosen["letters"]) for style in STYLES}
    for name, own in tqdm(sets.items(), "defaults", unit="set"):
        accuracies[name]["defaults"] = own.test("defaults", {})
    tables = [
        report.table("Chosen settings", ["set", "settings"], chosen.items()),
        accuracy_table(accuracies),
    ]
    figures = {}
    if curves:
        tables.append(report.regret_table("Letters, first fold", curves))
        figure, panels = pyplot.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
        kf.plot.acc(curves, ax=panels[0])
        kf.plot.accuracy(curves, ax=panels[1])
        figures = {"tabular-acc": figure, "tabular-regret": report.regret_figure(curves)}
    report.publish(store.folder, tables, figures)


if __name__ == "__main__":
    main()
