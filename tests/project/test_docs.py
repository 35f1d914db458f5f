"""The samples in the README and the manual run, each page from top to bottom in an empty folder.

Each ``console`` command prints what follows it, apart from timings, sizes and last digits.
"""

import re

import pytest
from helpers import ROOT
from samples import COMMANDS, run_samples

from kforward._cli.flags import estimator_options

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NUMBER = re.compile(r"-?\d+\.\d+")
TIMING = re.compile(
    r" in [\d.]+ s, [\d,]+ rows a second|(?<=[\d%]) +[\d,]*0$|(?<= ) *rows/s$|[\d,]+ bytes", re.M
)


@pytest.mark.full_size
@pytest.mark.filterwarnings("ignore:.*invalid escape sequence")  # In padasip's docstrings.
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    for output in run_samples(page.read_text("utf-8"), str(page)):
        if output[1]:
            printed, shown = (TIMING.sub("", text) for text in output)
            assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", shown).split()
            figures = [list(map(float, NUMBER.findall(text))) for text in (printed, shown)]
            assert figures[0] == pytest.approx(figures[1], rel=1e-3)


def test_the_manual_names_every_option_and_no_other():
    """The estimators' flags are listed by --help, from the table of parameters."""
    parameters = {option.name for option in estimator_options()}
    pages = [(ROOT / "docs" / name).read_text("utf-8") for name in ("cli.md", "formats.md")]
    named = set(re.findall(r"--[a-z][a-z-]*", "".join(pages)))
    spellings = [
        (option.name, {*option.opts, *option.secondary_opts})
        for command in COMMANDS.values()
        for option in command.params
        if option.opts[0].startswith("--")
    ]
    assert [name for name, flags in spellings if name not in parameters and not flags & named] == []
    assert named.difference(*(flags for _, flags in spellings)) == {"--help", "--version"}


def test_every_page_is_in_the_navigation():
    listed = re.findall(r"[\w-]+\.md$", (ROOT / "mkdocs.yml").read_text("utf-8"), re.M)
    assert [page.name for page in PAGES[1:] if page.name not in listed] == []
