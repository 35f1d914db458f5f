"""The tables of ratios and rates for the manual, and the ratios that fall short of our targets."""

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
    ("d = 12, against polars-ols", "kforward 12", "polars-ols 12", 12),
    ("d = 12 with all our defaults, against polars-ols", "defaults 12", "polars-ols 12", 6),
    ("d = 128, against polars-ols", "kforward 128", "polars-ols 128", 20),
    ("d = 128, against a NumPy loop", "kforward 128", "NumPy loop 128", 8),
    ("d = 1024 at 3d² flops a row, against GEMM", "kforward 1024", "GEMM 1024", 0.7),
    ("d = 4096 at 3d² flops a row, against GEMM", "kforward 4096", "GEMM 4096", 0.7),
    ("Bayes k, d = 1024, b = 256, `sqrt`, against NumPy", "bayes sqrt", "bayes NumPy", 3),
    ("Bayes k, d = 1024, b = 256, `woodbury`, against NumPy", "bayes woodbury", "bayes NumPy", 3),
    ("`predict_one` + `learn_one`, d = 12, against river", "single rows", "river 12", 15),
    ("`fit` on 100,000 × 512, against `Ridge`", "fit k=0", "fit scikit-learn", 1),
    ("the same with all our defaults", "fit defaults", "fit scikit-learn", 1),
    ("edRVFL fit + predict, 3 × 256, against gfdl", "relu 3x256", "gfdl 3x256", 3),
    ("edRVFL fit + predict, 3 × 1024, against gfdl", "relu 3x1024", "gfdl 3x1024", 3),
    ('3 × 256 with `precision="single"`, against gfdl', "single 3x256", "gfdl 3x256", 3),
    ('3 × 1024 with `precision="single"`, against gfdl', "single 3x1024", "gfdl 3x1024", 3),
    ("edRVFL fit + predict, 3 × 256, against NumPy", "cosine 3x256", "NumPy 3x256", 1),
    ("edRVFL fit + predict, 3 × 1024, against NumPy", "cosine 3x1024", "NumPy 3x1024", 1),
    ("edRVFL row by row, 3 × 256, against gfdl", "kforward by row", "gfdl by row", 30),
    ("two threads against one, d = 2048", "linear 2 threads", "linear 1 threads", 1.7),
    ("two threads against one, edRVFL's defaults", "network 2 threads", "network 1 threads", 1.7),
]
AT_MOST = [
    ("ten times the rows: time, d = 128", "linear seconds x10", "linear seconds x1", 10.5),
    ("ten times the rows: peak memory, d = 128", "linear memory x10", "linear memory x1", 1.01),
    ("ten times the rows: time, edRVFL", "network seconds x10", "network seconds x1", 10.5),
    ("ten times the rows: peak memory, edRVFL", "network memory x10", "network memory x1", 1.01),
]
START, END = "<!-- measured -->\n", "<!-- end measured -->\n"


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
        rows.append(("smallest ratio to any peer at any width", min(leads), 1, True))
    widths = sorted(d for d in WIDTHS + ODD_WIDTHS if f"kforward {d}" in figures)
    steps = [
        figures[f"kforward {a}"] / figures[f"kforward {b}"] / (b / a) ** 2
        for a, b in itertools.pairwise(widths)
    ]
    if steps:
        work = "largest growth in time between neighbouring widths, divided by that of d²"
        rows.append((work, max(steps), 1.5, False))
    return rows


def shortfalls(figures: dict[str, float]) -> list[str]:
    return [
        f"{work}: {ratio:.2f}, and the target is at {'least' if at_least else 'most'} {target:g}"
        for work, ratio, target, at_least in ratios(figures)
        if (ratio < target if at_least else ratio > target)
    ]


def _ratio_table(figures: dict[str, float]) -> list[str]:
    rows = [f"| {work} | {ratio:.2f} |" for work, ratio, _, _ in ratios(figures)]
    return ["| work | ratio |", "|---|---|", *rows]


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
    lines = [
        _setting(figures),
        "",
        *_ratio_table(figures),
        "",
        "Rows a second:",
        "",
        *_rates(figures),
    ]
    return "\n".join(lines) + "\n"


def rewrite(page: Path, text: str) -> None:
    before, rest = page.read_text(encoding="utf-8").split(START)
    page.write_text(f"{before}{START}\n{text}\n{END}{rest.split(END)[1]}", encoding="utf-8")
