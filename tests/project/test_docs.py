"""The samples in the README and the manual run, each page from top to bottom in an empty folder.

Python blocks share one namespace. In a ``console`` block, each ``$ kforward`` command must succeed
and print what follows it, apart from timings, sizes and last digits. In other shell blocks, such a
command names the reader's own files, so only its arguments are checked.
"""

import re
import shlex
import sys

import pytest
import typer
from cli_helpers import run
from helpers import ROOT

from kforward._cli.app import app
from kforward._cli.flags import estimator_options

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```", re.M | re.S)
NUMBER = re.compile(r"-?\d+\.\d+")
TIMING = re.compile(
    r" in [\d.]+ s, [\d,]+ rows a second|(?<=[\d%]) +[\d,]*0$|(?<= ) *rows/s$|[\d,]+ bytes", re.M
)
COMMANDS = typer.main.get_command(app).commands


def blocks(page):
    """The language, the first line's number and the text of each block."""
    text = page.read_text(encoding="utf-8")
    for found in BLOCK.finditer(text):
        indent, language, code = found.groups()
        line = text.count("\n", 0, found.start(3)) + 1
        yield language, line, re.sub(f"(?m)^{indent}", "", code)


def check_session(session):
    for command, shown in re.findall(r"(?m)^\$ kforward (.*)\n((?:(?!\$ ).*\n)*)", session):
        outcome = run(*shlex.split(command, comments=True))
        assert outcome.status == 0, outcome.err
        if shown:
            printed, shown = (TIMING.sub("", text) for text in (outcome.out + outcome.err, shown))
            assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", shown).split()
            figures = [list(map(float, NUMBER.findall(text))) for text in (printed, shown)]
            assert figures[0] == pytest.approx(figures[1], rel=1e-3)


def check_arguments(script):
    for command in re.findall(r"(?m)(?:^|[|/$] ?|-m )kforward ([^|>\n]*)", script):
        name, *arguments = shlex.split(command, comments=True)
        if name.startswith("-"):
            assert run(name).status == 0
        elif "--help" not in arguments:
            COMMANDS[name].make_context(name, arguments)


@pytest.mark.full_size
@pytest.mark.filterwarnings("ignore:.*invalid escape sequence")  # In padasip's docstrings.
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    namespace = {"__name__": "__main__"}
    try:
        for language, line, text in blocks(page):
            if language == "python":
                # The empty lines give a traceback the page's own line numbers.
                exec(compile("\n" * (line - 1) + text, str(page), "exec"), namespace)
            elif language == "console":
                check_session(text.replace("\\\n", ""))
            elif language in ("sh", "bash", "shell"):
                check_arguments(text.replace("\\\n", ""))
    finally:
        if "matplotlib.pyplot" in sys.modules:
            sys.modules["matplotlib.pyplot"].close("all")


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
