"""Case 1 of the paper: online linear regression on simulated rows (Figures 1, 2 and 7).

The paper's inputs are "N(6I, Σ)", with no Σ, and it gives no θ*. Both readings are run: a mean of 6
with Σ = I, and a mean of 0 with Σ = 6I. θ* is a random direction of length 1, and the noise has
mean 1 and standard deviation 2. A sweep then varies the length of θ*.
"""

from functools import partial
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure
from tqdm.auto import tqdm

import kforward as kf
from benchmarks.paper import report, runs

FEATURES = 12
ALPHAS = (0.2, 0.5, 0.8, 1.0, 1.5, 2.0, 3.0)
LENGTHS = (0.03, 0.1, 0.3, 0.55, 1.0, 1.8, 3.0, 10.0)
INPUTS = {"mean 6": (6.0, 1.0), "variance 6": (0.0, 6.0)}  # Each column's mean and variance
NOISE = (1.0, 2.0)  # Mean and standard deviation
STYLES = {
    "ridge": 0,
    "k = 0.2": 0.2,
    "k = 0.4": 0.4,
    "k = 0.6": 0.6,
    "k = 0.8": 0.8,
    "k = 1": 1,
    "bayes": "bayes",
    "auto": "auto",
    "bayes-shared": "bayes-shared",
}
DRAWN = list(STYLES)[:-1]  # The last would need an axis of its own.

Summary = dict[str, dict[str, Any]]  # By style


def simulate(inputs: str, alpha: float, length: float, seeds: int, rows: int) -> Summary:
    """Every style on the same streams: regret against the oracle, and k, averaged over seeds."""
    mean, variance = INPUTS[inputs]
    traces: dict[str, list[Any]] = {style: [] for style in STYLES}
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        theta = rng.normal(size=FEATURES)
        X = rng.normal(mean, variance**0.5, (rows, FEATURES))
        oracle = X @ (length * theta / np.linalg.norm(theta))
        y = oracle + rng.normal(*NOISE, rows)
        for style, k in STYLES.items():
            model = kf.ForwardRegressor(alpha, k=k, fit_intercept=False)
            try:
                predictions, ks = model.prequential(X, y, return_k=True)
            except np.linalg.LinAlgError:  # The rule diverged.
                traces[style].append(np.full((2, rows), np.inf))
            else:
                traces[style].append([kf.metrics.oracle_regret(y, predictions, oracle), ks])
    summary = {}
    for style, runs_of_style in traces.items():
        regrets, ks = np.array(runs_of_style).transpose(1, 0, 2)
        sums = regrets.cumsum(axis=1)
        summary[style] = {"totals": sums[:, -1]}
        if style in DRAWN:
            curves = {"immediate": regrets, "cumulative": sums, "k": ks}
            summary[style] |= {name: [v.mean(axis=0), v.std(axis=0)] for name, v in curves.items()}
    return summary


def bound_16(seeds: int, rows: int) -> list[list[object]]:
    """Regret against the offline expert on targets of ±1, beside the paper's (16)."""
    table, alpha = [], 2.0
    for k in (0.05, 0.2, 0.4, 0.6, 0.8, 1.0):
        regrets = []
        for seed in range(seeds):
            rng = np.random.default_rng(seed)
            X, y = rng.uniform(-1, 1, (rows, FEATURES)), rng.choice([-1.0, 1.0], rows)
            predictions = kf.ForwardRegressor(alpha, k=k, fit_intercept=False).prequential(X, y)
            regrets.append(kf.metrics.offline_regret(X, y, predictions, alpha))
        bound = k / 2 * FEATURES * np.log1p(rows / (alpha + k - 1))  # X_m = Y_m = 1
        table.append([k, report.spread(regrets, 1), f"{bound:.1f}"])
    return table


def signal_to_noise(inputs: str, length: float) -> float:
    """E(xᵀθ*)² / E(ε²), over the directions of θ* too."""
    mean, variance = INPUTS[inputs]
    return length**2 * (mean**2 + variance) / (NOISE[0] ** 2 + NOISE[1] ** 2)


def totals(summary: Summary) -> list[str]:
    """The mean cumulative regret of each style, the least in bold."""
    means = [np.mean(summary[style]["totals"]) for style in STYLES]
    cells = [f"{m:.0f}" if abs(m) < 1e5 else f"{m:.0e}".replace("inf", "diverges") for m in means]
    return [
        f"**{cell}**" if m == min(means) else cell for cell, m in zip(cells, means, strict=True)
    ]


def draw_curves(ax: Any, by_alpha: dict[float, Summary], style: str, curve: str) -> None:
    colours = pyplot.colormaps["viridis"](np.linspace(0, 0.9, len(by_alpha)))
    for (alpha, summary), colour in zip(by_alpha.items(), colours, strict=True):
        mean, deviation = np.array(summary[style][curve])
        steps = np.arange(1, len(mean) + 1)
        ax.plot(steps, mean, color=colour, linewidth=1, label=f"λ = {alpha:g}")
        if curve == "cumulative":
            ax.fill_between(
                steps, mean - deviation, mean + deviation, color=colour, alpha=0.06, lw=0
            )
    ax.set_xscale("log")
    ax.grid(alpha=0.3)


def draw_regrets(grid: dict[str, dict[float, Summary]]) -> Figure:
    figure, panels = pyplot.subplots(
        4, len(DRAWN), figsize=(14, 8), sharex=True, sharey="row", layout="constrained"
    )
    rows = [(inputs, curve) for inputs in grid for curve in ("immediate", "cumulative")]
    for axes, (inputs, curve) in zip(panels, rows, strict=True):
        axes[0].set_ylabel(f"inputs of {inputs}\n{curve} regret")
        for ax, style in zip(axes, DRAWN, strict=True):
            draw_curves(ax, grid[inputs], style, curve)
    for ax, style in zip(panels[0], DRAWN, strict=True):
        ax.set_title(style)
    figure.supxlabel("rows learned")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=7)
    return figure


def draw_ks(grid: dict[str, dict[float, Summary]]) -> Figure:
    figure, panels = pyplot.subplots(1, 4, figsize=(13, 3.2), layout="constrained")
    cases = [(inputs, style) for style in ("bayes", "auto") for inputs in grid]
    for ax, (inputs, style) in zip(panels, cases, strict=True):
        draw_curves(ax, grid[inputs], style, "k")
        ax.set_yscale("log", nonpositive="mask")
        ax.set(title=f"{style}, inputs of {inputs}", xlabel="rows learned", ylabel="mean k")
    panels[0].legend(fontsize="small")
    return figure


def draw_sweep(sweep: dict[str, dict[float, Summary]]) -> Figure:
    figure, panels = pyplot.subplots(1, 2, figsize=(11, 4), layout="constrained")
    for ax, (inputs, by_length) in zip(panels, sweep.items(), strict=True):
        ratios = [signal_to_noise(inputs, length) for length in by_length]
        for style in ("k = 0.2", "k = 0.6", "k = 1", "bayes", "auto"):
            excess = [
                np.mean(summary[style]["totals"]) - np.mean(summary["ridge"]["totals"])
                for summary in by_length.values()
            ]
            ax.plot(ratios, excess, "--o" if style == "auto" else "-o", markersize=3, label=style)
        ax.axhline(0, color="black", linewidth=1)
        ax.set_yscale("symlog", linthresh=100)
        ax.set(xscale="log", xlabel="signal-to-noise ratio", title=f"inputs of {inputs}")
        ax.grid(alpha=0.3)
    panels[0].set_ylabel("cumulative regret, less ridge's")
    panels[0].legend(fontsize="small")
    return figure


def main(argv: list[str] | None = None) -> None:
    arguments = runs.parser(__doc__).parse_args(argv)
    store = runs.Store(arguments, "simulation")
    seeds, rows = (2, 60) if arguments.small else (20, 1000)
    alphas, lengths = (ALPHAS[::3], LENGTHS[::4]) if arguments.small else (ALPHAS, LENGTHS)

    with tqdm(total=len(INPUTS) * (len(alphas) + len(lengths)), unit="setting") as bar:

        def piece(inputs: str, alpha: float, length: float) -> Summary:
            settings = [inputs, alpha, length, seeds, rows]
            summary = store.get(inputs, settings, partial(simulate, *settings))
            bar.update()
            return summary

        grid = {inputs: {a: piece(inputs, a, 1.0) for a in alphas} for inputs in INPUTS}
        sweep = {inputs: {n: piece(inputs, 1.0, n) for n in lengths} for inputs in INPUTS}

    by_alpha = [[inputs, a, *totals(own)] for inputs in grid for a, own in grid[inputs].items()]
    by_length = [
        [inputs, length, f"{signal_to_noise(inputs, length):.3g}", *totals(own)]
        for inputs in sweep
        for length, own in sweep[inputs].items()
    ]
    tables = [
        report.table("Cumulative regret, ‖θ*‖ = 1", ["inputs", "λ", *STYLES], by_alpha),
        report.table("Cumulative regret, λ = 1", ["inputs", "‖θ*‖", "SNR", *STYLES], by_length),
        report.table("Bound (16)", ["k", "regret", "bound"], bound_16(seeds, rows)),
    ]
    figures = {
        "simulation-regret": draw_regrets(grid),
        "simulation-k": draw_ks(grid),
        "simulation-sweep": draw_sweep(sweep),
    }
    report.publish(store.folder, tables, figures)


if __name__ == "__main__":
    main()
