"""The targets, and the tables that set the measured ratios beside them."""

import itertools
import platform
from importlib import metadata
from pathlib import Path

from threadpoolctl import threadpool_info

import kforward as kf
from benchmarks import common

PEERS = ["polars-ols", "NumPy loop", "padasip", "river", "statsmodels"]
WIDTHS = [2, 4, 12, 32, 64, 128, 256, 512, 1024, 2048, 4096]
# Just off the sizes of our tiles and strips, where a cliff would be.
ODD_WIDTHS = [3, 5, 9, 17, 31, 33, 65, 129, 255, 257, 1025]

# (work, our figure, the figure that it is divided by, the least ratio)
AT_LEAST = [
    ("d = 12, beside polars-ols", "kforward 12", "polars-ols 12", 12),
    ("d = 12 with all our defaults, beside polars-ols", "defaults 12", "polars-ols 12", 6),
    ("d = 128, beside polars-ols", "kforward 128", "polars-ols 128", 20),
    ("d = 128, beside a NumPy loop", "kforward 128", "NumPy loop 128", 8),
    ("d = 1024 at 3d² flops a row, beside GEMM", "kforward 1024", "GEMM 1024", 0.7),
    ("d = 4096 at 3d² flops a row, beside GEMM", "kforward 4096", "GEMM 4096", 0.7),
    ("Bayes k, d = 1024, b = 256, `sqrt`, beside NumPy", "bayes sqrt", "bayes NumPy", 3),
    ("Bayes k, d = 1024, b = 256, `woodbury`, beside NumPy", "bayes woodbury", "bayes NumPy", 3),
    ("`predict_one` + `learn_one`, d = 12, beside river", "single rows", "river 12", 15),
    ("`fit` on 100,000 × 512, beside `Ridge`", "fit k=0", "fit scikit-learn", 1),
    ('the same with `k="auto"`', "fit defaults", "fit scikit-learn", 1),
    ("edRVFL fit + predict, 3 × 256, beside gfdl", "relu 3x256", "gfdl 3x256", 3),
    ("edRVFL fit + predict, 3 × 1024, beside gfdl", "relu 3x1024", "gfdl 3x1024", 3),
    ('3 × 256 with `precision="single"`, beside gfdl', "single 3x256", "gfdl 3x256", 3),
    ('3 × 1024 with `precision="single"`, beside gfdl', "single 3x1024", "gfdl 3x1024", 3),
    ("edRVFL fit + predict, 3 × 256, beside NumPy", "cosine 3x256", "NumPy 3x256", 1),
    ("edRVFL fit + predict, 3 × 1024, beside NumPy", "cosine 3x1024", "NumPy 3x1024", 1),
    ("edRVFL row by row, 3 × 256, beside gfdl", "kforward by row", "gfdl by row", 30),
    ("two threads beside one, d = 2048", "linear 2 threads", "linear 1 threads", 1.7),
    ("two threads beside one, edRVFL's defaults", "network 2 threads", "network 1 threads", 1.7),
]
AT_MOST = [
    ("ten times the rows: time, d = 128", "linear seconds x10", "linear seconds x1", 10.5),
    ("ten times the rows: peak memory, d = 128", "linear memory x10", "linear memory x1", 1.01),
    ("ten times the rows: time, edRVFL", "network seconds x10", "network seconds x1", 10.5),
    ("ten times the rows: peak memory, edRVFL", "network memory x10", "network memory x1", 1.01),
]
START, END = "<!-- measured -->\n", "<!-- end measured -->\n"


def _row(work: str, ratio: float, target: float, at_least: bool) -> str:
    met = ratio >= target if at_least else ratio <= target
    sign = "≥" if at_least else "≤"
    return f"| {work} | {sign} {target:g} | {ratio:.2f} | {'met' if met else '**missed**'} |"


def ratios(figures: dict[str, float]) -> list[tuple[str, float, float, bool]]:
    """The work, its ratio, its target, and whether that target is a least value."""
    rows = [
        (work, figures[ours] / figures[theirs], target, targets is AT_LEAST)
        for targets in (AT_LEAST, AT_MOST)
        for work, ours, theirs, target in targets
        if ours in figures and theirs in figures
    ]
    leads = [
        figures[f"kforward {d}"] / figures[f"{peer} {d}"]
        for d, peer in itertools.product(WIDTHS, PEERS)
        if f"kforward {d}" in figures and f"{peer} {d}" in figures
    ]
    if leads:
        rows.append(("least lead over any peer at any width", min(leads), 1, True))
    widths = sorted(d for d in WIDTHS + ODD_WIDTHS if f"kforward {d}" in figures)
    steps = [
        figures[f"kforward {a}"] / figures[f"kforward {b}"] / (b / a) ** 2
        for a, b in itertools.pairwise(widths)
    ]
    if steps:
        rows.append(("no cliff: worst step in time, over that in d²", max(steps), 1.5, False))
    return rows


def _targets(figures: dict[str, float]) -> list[str]:
    rows = itertools.starmap(_row, ratios(figures))
    return ["| work | target | ratio | |", "|---|---|---|---|", *rows]


def _rates(figures: dict[str, float]) -> list[str]:
    def cell(name: str) -> str:
        value = figures.get(name)
        if value is None:
            return "not run"
        return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.2g}"

    names = ["kforward", *PEERS]
    lines = ["| d | " + " | ".join(names) + " |", "|---:" * (len(names) + 1) + "|"]
    return lines + [
        f"| {d} | " + " | ".join(cell(f"{n} {d}") for n in names) + " |" for d in WIDTHS
    ]


def _setting(figures: dict[str, float]) -> str:
    installed = {d.name.lower().replace("_", "-"): d.version for d in metadata.distributions()}
    packages = ["numpy", "scikit-learn", "polars-ols", "padasip", "river", "statsmodels", "gfdl"]
    versions = ", ".join(f"{name} {installed[name]}" for name in packages if name in installed)
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    gemm = 3 * 1024**2 * figures.get("GEMM 1024", 0) / 1e9
    return (
        f"{common.processor()}, the {kf.instruction_set()} build, Python "
        f"{platform.python_version()}; {versions}. OpenBLAS ran its {'/'.join(sorted(kernels))} "
        f"kernels, and GEMM reached {gemm:.0f} GFLOP/s."
    )


def tables(figures: dict[str, float]) -> str:
    lines = [_setting(figures), "", *_targets(figures), "", "Rows a second:", "", *_rates(figures)]
    return "\n".join(lines) + "\n"


def rewrite(page: Path, text: str) -> None:
    before, rest = page.read_text(encoding="utf-8").split(START)
    page.write_text(f"{before}{START}\n{text}\n{END}{rest.split(END)[1]}", encoding="utf-8")
