"""Running the samples of a manual's page, from top to bottom in the current folder.

Python blocks share one namespace. In a ``console`` block, each ``$ kforward`` command must succeed.
In other shell blocks, it names the reader's own files, so only its arguments are checked.
"""

import re
import shlex
import sys

import typer
from cli_helpers import run

from kforward._cli.app import app

BLOCK = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```", re.M | re.S)
CONSOLE = re.compile(r"^\$ kforward (.*)\n((?:(?!\$ ).*\n)*)", re.M)
COMMANDS = typer.main.get_command(app).commands


def blocks(text):
    """The language, the first line's number and the text of each block."""
    for found in BLOCK.finditer(text):
        indent, language, code = found.groups()
        line = text.count("\n", 0, found.start(3)) + 1
        yield language, line, re.sub(f"(?m)^{indent}", "", code)


def check_arguments(script):
    for command in re.findall(r"(?m)(?:^|[|/$] ?|-m )kforward ([^|>\n]*)", script):
        name, *arguments = shlex.split(command, comments=True)
        if name.startswith("-"):
            assert run(name).status == 0
        elif "--help" not in arguments:
            COMMANDS[name].make_context(name, arguments)


def run_samples(text, name):
    """Returns what each console command printed, beside what the page shows for it."""
    namespace, outputs = {"__name__": "__main__"}, []
    try:
        for language, line, code in blocks(text):
            if language == "python":
                # The empty lines give a traceback the page's own line numbers.
                exec(compile("\n" * (line - 1) + code, name, "exec"), namespace)
            elif language == "console":
                for command, shown in CONSOLE.findall(code.replace("\\\n", "")):
                    outcome = run(*shlex.split(command, comments=True))
                    assert outcome.status == 0, outcome.err
                    outputs.append((outcome.out + outcome.err, shown))
            elif language in ("sh", "bash", "shell"):
                check_arguments(code.replace("\\\n", ""))
    finally:
        if "matplotlib.pyplot" in sys.modules:
            sys.modules["matplotlib.pyplot"].close("all")
    return outputs
