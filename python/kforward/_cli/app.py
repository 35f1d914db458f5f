"""The commands, and the one place where errors become messages."""

import copy
import importlib
import inspect
import io
import os
import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

import kforward
from kforward._base.errors import InputError
from kforward._cli import flags, options

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _register(kind: type, *without: str) -> None:
    """The command's module is imported only when it runs."""
    name, fields = kind.__name__.lower(), inspect.signature(kind).parameters
    # Its own options come first in the help, and then those that it inherits.
    own = [
        fields[n] for base in kind.__mro__ for n in inspect.get_annotations(base) if n != "given"
    ]
    declared = [*{option.name: option for option in own}.values()]  # One may be redefined.
    declared += flags.estimator_options() if "given" in fields else []
    declared = [option for option in declared if option.name not in without]

    def command(**values: object) -> None:
        values["given"] = flags.given(values)
        chosen = kind(**{field: values[field] for field in fields if field in values})
        module = importlib.import_module(f"kforward._cli.commands.{name}")
        raise typer.Exit(getattr(module, name)(chosen))

    command.__annotations__ = {option.name: option.annotation for option in declared}
    command.__signature__ = inspect.Signature(declared)  # type: ignore[attr-defined]
    app.command(name, help=kind.__doc__)(command)


_register(options.Learn)
_register(options.Predict, "categorical", "duration", "time_of_day")
_register(options.Compare, "keep", "k")  # The styles set k.
_register(options.Rolling, "categorical")
_register(options.Forecast, "keep", "on_missing")
_register(options.Info)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"kforward {kforward.__version__} ({kforward.instruction_set()})")
        raise typer.Exit


_ABOUT = "Show the version and the instruction set."
_VERSION = typer.Option(
    "--version", help=_ABOUT, metavar=" ", callback=_print_version, is_eager=True
)


@app.callback()
def _top(version: Annotated[bool, _VERSION] = False) -> None:
    """Learn from a table in one pass. Start with: kforward compare FILE --target COLUMN"""


def _explain(error: Exception) -> str:
    if isinstance(error, InputError):
        return error.worded(flags.word)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename!r}: " * (error.filename is not None) + f"{error.strerror}."
    if isinstance(error, ValueError | ArithmeticError | ImportError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use fewer columns, nodes or inducing points."
    return f"{type(error).__name__}: {error}"


def run(arguments: list[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A column's name may not fit the locale.
            stream.reconfigure(errors="backslashreplace")
    try:
        status = _status_of(arguments)
        if sys.stdout and not status:
            sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception as error:
        with suppress(OSError):
            print(f"kforward: error: {_explain(error)}", file=sys.stderr)
        return 1
    finally:
        _drop_unwritten()


def _only(names: list[str]) -> typer.Typer:
    few = copy.copy(app)
    few.registered_commands = [c for c in app.registered_commands if c.name in names]
    return few if few.registered_commands else app


def _status_of(arguments: list[str]) -> int:
    try:
        # Typer is slow to build a command's options, so it gets only the one that is named.
        typer.main.get_command(_only(arguments[:1])).main(arguments, prog_name="kforward")
    except SystemExit as leaving:
        return int(leaving.code or 0)
    return 0


def _drop_unwritten() -> None:
    """Python flushes these streams as it ends, and if that fails, changes our status to 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), stream.fileno())
