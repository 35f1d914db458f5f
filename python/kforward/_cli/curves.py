"""The picture of learning curves."""

import importlib.util
import io
import os
import warnings
from collections.abc import Mapping

import numpy as np

from kforward._base.errors import InputError
from kforward._base.files import is_replaceable
from kforward._cli.scores import Score
from kforward._cli.transaction import Transaction

_Scores = Mapping[str, Score]


def _format(path: str) -> str:
    """A name such as /dev/stdout has no ending to go by."""
    return os.path.splitext(path)[1][1:].lower() or ("" if is_replaceable(path) else "png")


def check_plot(path: str | None) -> None:
    """This is asked before the work, and not after it."""
    if path is None:
        return
    if _format(path) not in ("png", "svg", "pdf"):
        raise InputError(f"--plot must name a .png, .svg or .pdf file; got {path!r}.")
    if importlib.util.find_spec("matplotlib") is None:
        raise InputError(
            """--plot needs matplotlib. In kforward's source folder, run: pip install ".[plot]\""""
        )
    importlib.import_module("matplotlib.figure")  # Now, and not while Ctrl-C is waiting.


def draw(path: str, target: str, models: _Scores, baselines: _Scores, files: Transaction) -> None:
    """The picture takes its place when ``files`` commits."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.2), layout="constrained")
    overall, recent = figure.subplots(1, 2, sharey=True)
    classifies = any(score.classifies for score in models.values())
    factor = 100 if classifies else 1
    later = []
    greys = dict(zip(baselines, ("--", ":", "-."), strict=False))
    for place, (name, score) in enumerate({**models, **baselines}.items()):
        rows, totals = (np.append(0, part) for part in score.curve())
        window = max(1, len(rows) // 20)
        start = np.maximum(0, np.arange(1, len(rows)) - window)
        so_far = factor * totals[1:] / rows[1:]
        lately = factor * (totals[1:] - totals[start]) / (rows[1:] - rows[start])
        colour, dashes = ("grey", greys[name]) if name in baselines else (None, "-")
        # Styles often coincide, so each line is thinner than the one that it may cover.
        width = 1.2 + 3 * max(0, 1 - (place + 1) / len(models))
        overall.plot(rows[1:], so_far, dashes, color=colour, linewidth=width, label=name)
        recent.plot(rows[1:], lately, dashes, color=colour, linewidth=width)
        later += [*so_far[window:], *lately[window:]]
    if later and max(later) > min(later):  # The first rows' errors would flatten the rest.
        margin = (max(later) - min(later)) / 20
        overall.set_ylim(max(0, min(later) - margin), max(later) + margin)
    overall.set(
        title="All rows so far", ylabel="accuracy (%)" if classifies else "mean absolute error"
    )
    recent.set(title="Moving window of 5% of the rows")
    for axes in (overall, recent):
        axes.set_xlabel("rows")
        axes.locator_params("x", nbins=5)
        axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", fontsize="small")
    figure.suptitle(f"{target}: each row predicted before it is learned", parse_math=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(picture := io.BytesIO(), format=_format(path), dpi=120)
    files.open(path)(picture.getvalue())
