"""Tables in Markdown, and figures that are small enough to commit."""

import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from PIL import Image

from kforward import plot
from kforward.continual import Evaluation

pyplot.switch_backend("agg")


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, *rows)]
    return "\n".join([f"{title}\n", lines[0], "|---" * len(header) + "|", *lines[1:], ""])


def spread(values: ArrayLike, digits: int = 2) -> str:
    """The mean, and the standard deviation if there are several values."""
    values = np.asarray(values)
    deviation = f" ± {values.std(ddof=1):.{digits}f}" if len(values) > 1 else ""
    return f"{values.mean():.{digits}f}{deviation}"


def regret_table(title: str, styles: dict[str, Evaluation]) -> str:
    header = [
        "style",
        "final accuracy",
        "mean accuracy",
        "cumulative regret",
        "mean KL",
        "median k",
    ]
    rows = [
        [
            name,
            f"{100 * run.accuracy[-1]:.2f}",
            f"{100 * run.accuracy.mean():.2f}",
            f"{run.cumulative_regret[-1]:.6f}",
            f"{run.kl.mean():.4f}",
            f"{np.median(run.k):.2g}",
        ]
        for name, run in styles.items()
    ]
    return table(title, header, rows)


def regret_figure(styles: dict[str, Evaluation]) -> Figure:
    """The paper's Figures 4 and 6. Ridge must come first, and Bayes last."""
    figure, panels = pyplot.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
    ridge, *_, bayes = styles.values()
    plot.regret(styles, ax=panels[0])
    # The cumulative curves lie on top of each other, so their differences are drawn.
    for (name, run), dashes in zip(styles.items(), ("-", "--", ":"), strict=True):
        excess = run.cumulative_regret - ridge.cumulative_regret
        panels[1].plot(np.arange(len(excess)) + 1, excess, dashes, label=name)
    panels[1].set(xlabel="batches learned", ylabel="cumulative regret, less ridge's")
    panels[1].grid(alpha=0.3)
    plot.k_traces(bayes, ax=panels[2]).set_ylabel("Bayes k")
    return figure


def publish(folder: Path, tables: Sequence[str], figures: dict[str, Figure]) -> None:
    text = "\n".join(tables)
    (folder / "results.md").write_text(text, encoding="utf-8")
    for name, figure in figures.items():
        drawn = io.BytesIO()
        figure.savefig(drawn, dpi=80)
        pyplot.close(figure)
        palette = Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE)
        palette.save(folder / f"{name}.png", optimize=True)
    print(f"\n{text}\nThe tables and figures are in {folder}.")
