"""Collects every rate of a run, and reports the targets at its end."""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks import common  # isort: skip  (Before NumPy.)

import pytest
import report
from threadpoolctl import threadpool_limits

os.environ["POLARS_MAX_THREADS"] = "1"
os.environ.pop("OMP_NUM_THREADS", None)  # It would cap our two-thread runs.

FIGURES: dict[str, float] = {}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--write", action="store_true", help="rewrite the tables in the manual")
    parser.addoption("--ratios", type=Path, help="write the ratios and rates to this JSON file")


@pytest.fixture(autouse=True)
def one_thread() -> Iterator[None]:
    with threadpool_limits(1):
        yield


@pytest.fixture
def figures() -> dict[str, float]:
    return FIGURES


@pytest.fixture
def rate(benchmark: Any) -> Callable[..., Any]:
    """Times some work, files its best rate under a name, and returns the last round's result."""

    def measure(name: str, units: float, work: Callable[[], Any], rounds: int = 7) -> Any:
        result = benchmark.pedantic(work, rounds=rounds)
        FIGURES[name] = units / benchmark.stats.stats.min
        return result

    return measure


def pytest_terminal_summary(terminalreporter: Any, exitstatus: int, config: pytest.Config) -> None:
    text = report.tables(FIGURES)
    terminalreporter.write_line("\n".join([text, *report.shortfalls(FIGURES)]))
    if path := config.getoption("--ratios"):
        ratios = {work: ratio for work, ratio, _, _ in report.ratios(FIGURES)}
        record = {"passed": exitstatus == 0, "ratios": ratios, "figures": FIGURES}
        path.write_text(json.dumps(record, indent=1, ensure_ascii=False), encoding="utf-8")
    if config.getoption("--write") and exitstatus == 0:
        report.rewrite(common.ROOT / "docs" / "benchmarks.md", text)
