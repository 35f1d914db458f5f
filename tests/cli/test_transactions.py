"""The command line in a process: outputs, locks, signals, and a status that tells the truth."""

import csv
import errno
import gzip
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path

import numpy as np
import pytest
from cli_helpers import child_environment, refused, run, write, write_arrays
from helpers import assert_close, class_data, linear_data

import kforward as kf
from kforward._cli import main, models

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/full and /proc")

LEARN = ("learn", "data.csv", "--target", "y", "--model", "m.kf")
PREDICT = ("predict", "data.csv", "--model", "m.kf")
COMPARE = ("compare", "data.csv", "--target", "y", "--n-nodes", 8, "--n-inducing", 8)
ENDINGS = ["SIGINT", "SIGTERM", "SIGHUP"]
X, Y = linear_data(120, 3)


@pytest.fixture(autouse=True)
def _a_folder_with_data_and_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_arrays(X, Y)
    assert run(*LEARN).status == 0
    # The tests may have been started with some ignored. One that gets through is a failure.
    numbers = [getattr(signal, name) for name in ENDINGS]
    earlier = [signal.signal(n, lambda *_: pytest.fail("nobody listened")) for n in numbers]
    yield
    for number, handler in zip(numbers, earlier, strict=True):
        signal.signal(number, handler)
    assert [name for name in os.listdir() if name.startswith(".")] == []


def rows_in(path="m.kf"):
    return kf.load(path).n_samples_seen_


def status_printing_to(file, *arguments):
    with redirect_stdout(file):
        return main(list(map(str, arguments)))


def calling_first(monkeypatch, owner, name, action):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: (action(), original(*a, **k))[1])


@contextmanager
def signalled_soon(name, seconds=0.3):
    """To the main thread, where the system would deliver it."""
    sent = [threading.get_ident(), getattr(signal, name)]
    timer = threading.Timer(seconds, signal.pthread_kill, sent)
    timer.start()
    try:
        yield 128 + sent[1]
    finally:
        timer.cancel()


@contextmanager
def pipe(closed):
    """The writing end of a pipe that nobody reads."""
    reader, writer = os.pipe()
    with open(reader) as reading, open(writer, "w") as writing:
        if closed:
            reading.close()
        yield writing


# Outputs that are not plain files.


@pytest.mark.parametrize("mode", ["a", "w"])
@pytest.mark.parametrize("form", ["/dev/fd/{}", "/proc/self/fd/{}", "/proc/thread-self/fd/{}"])
@pytest.mark.parametrize("linked", [False, True])
def test_a_descriptor_is_written_where_it_stands(mode, form, linked):
    wanted = run(*PREDICT).out
    with open("all.csv", mode, buffering=1) as file:
        name = form.format(file.fileno())
        if linked:
            os.symlink(name, "first")
            os.symlink("first", name := "second")
        file.write("before\n")
        assert run(*PREDICT, "--output", name).status == 0
        file.write("after\n")
    assert Path("all.csv").read_text() == f"before\n{wanted}after\n"


@pytest.mark.parametrize(("flag", "start"), [("--predictions", b"target"), ("--plot", b"\x89PNG")])
def test_learn_appends_and_moves_its_report_out_of_the_way(flag, start, capsys):
    with open(write("old\n", "all"), "a") as file:
        assert status_printing_to(file, *LEARN, flag, f"/dev/fd/{file.fileno()}") == 0
    content = Path("all").read_bytes()
    assert content.startswith(b"old\n" + start)
    assert b"baseline: mean" not in content
    assert "baseline: mean" in capsys.readouterr().err


def test_save_appends_to_a_descriptor():
    model = kf.ForwardRegressor().fit(X, Y)
    model.save("plain.kf")
    with open(write("old", "all"), "ab") as file:
        model.save(f"/dev/fd/{file.fileno()}")
    assert Path("all").read_bytes() == b"old" + Path("plain.kf").read_bytes()


def test_a_model_goes_to_a_descriptor_a_pipe_or_a_device():
    wanted = Path("m.kf").read_bytes()
    with open("new.kf", "w") as file:
        command = [*LEARN[:-1], f"/dev/fd/{file.fileno()}"]
        assert status_printing_to(file, *command) == 0
        assert "not empty" in refused(*command)
    assert Path("new.kf").read_bytes() == wanted
    os.mkfifo("fifo")
    with open(os.open("fifo", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        assert run(*LEARN[:-1], "fifo").status == 0
        assert reader.read() == wanted
    assert run(*LEARN[:-1], os.devnull, "--predictions", os.devnull, "--json").status == 0
    assert run(*LEARN[:-1], "/dev/full").status == 1


def test_a_descriptor_that_is_not_open_for_writing_is_refused():
    with open(write("old", "other")) as file:
        name = f"/dev/fd/{file.fileno()}"
        assert "not open for writing" in refused(*LEARN, "--predictions", name)
    assert "not open for writing" in refused(*LEARN, "--predictions", name)


@pytest.mark.parametrize("victim", ["data.csv", "m.kf"])
@pytest.mark.parametrize("command", [(*LEARN, "--predictions"), (*PREDICT, "--output")])
def test_no_output_harms_the_data_or_the_model(victim, command):
    before = Path(victim).read_bytes()
    os.link(victim, "hard")
    os.symlink(victim, "soft")
    with open(victim, "a") as file:
        for name in (victim, "hard", "soft", f"/dev/fd/{file.fileno()}"):
            assert "the same file" in refused(*command, name)
        for name in ("-", "p.csv"):
            assert status_printing_to(file, *command, name) == 1
    assert Path(victim).read_bytes() == before


def test_no_output_goes_into_a_folder_of_data():
    os.mkdir("parts")
    part = write("rows", "parts/0")
    assert "inside the folder" in refused("predict", "parts", *PREDICT[2:], "--output", part)
    assert Path(part).read_text() == "rows"


# The exit status.


def test_a_disk_that_fills_in_the_last_bytes_of_the_predictions():
    import resource

    write_arrays(*linear_data(2000, 3))
    model = Path("m.kf").read_bytes()
    run(*LEARN, "--predictions", "p.csv.gz")
    whole = Path("p.csv.gz").read_bytes()
    assert len(gzip.decompress(whole).splitlines()) == 2001
    assert len(whole) > 2 * len(model)
    write(model, "m.kf")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(whole) - 1, limits[1]))
    try:
        message = refused(*LEARN, "--predictions", "p.csv.gz")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "'p.csv.gz': File too large" in message


@pytest.mark.parametrize(("call", "failing"), [("fsync", 0), ("fsync", 1), ("replace", 0)])
def test_a_late_failure_changes_no_file(call, failing, monkeypatch):
    calls = iter(range(99))

    def fail():
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")

    calling_first(monkeypatch, os, call, fail)
    assert run(*LEARN, "--predictions", "p.csv").status == 1
    assert (sorted(os.listdir()), rows_in()) == (["data.csv", "m.kf"], 120)


@pytest.mark.parametrize(
    "command", [LEARN, (*LEARN, "--json"), PREDICT, COMPARE, ("info", "m.kf"), ("--version",)]
)
def test_a_report_to_a_full_device_is_an_error_that_changes_nothing(command, capsys):
    with open("/dev/full", "w") as full:
        assert status_printing_to(full, *command) == 1
    assert "No space left" in capsys.readouterr().err
    assert rows_in() == 120


def test_a_plot_that_fails_changes_nothing():
    os.symlink("/dev/full", "curve.svg")
    assert "'curve.svg': No space" in refused(*LEARN, "--predictions", "p", "--plot", "curve.svg")


@pytest.mark.parametrize(("options", "learned"), [(["--predictions", "-"], 10), ([], 120)])
def test_a_closed_pipe_keeps_what_was_learned(options, learned, monkeypatch, capsys):
    monkeypatch.setattr(models, "pace", lambda model, features: (10, 1))
    with pipe(closed=True) as file:
        assert status_printing_to(file, *LEARN, *options) == 141
    assert rows_in() == 120 + learned
    assert ("interrupted after 10 rows" in capsys.readouterr().err) == bool(options)


def test_a_terminal_that_has_gone_keeps_what_was_learned():
    master, terminal = os.openpty()
    with open(terminal, "w") as file:
        os.close(master)
        assert status_printing_to(file, *LEARN) == 129
    assert rows_in() == 240


# Signals.


@pytest.mark.parametrize("name", ENDINGS)
@pytest.mark.parametrize("moment", [(kf.ForwardRegressor, "prequential"), (os, "fsync")])
def test_a_signal_while_learning_or_saving_keeps_everything(name, moment, monkeypatch):
    number = getattr(signal, name)
    calling_first(monkeypatch, *moment, lambda: signal.raise_signal(number))
    assert run(*LEARN, "--predictions", "p.csv").status == 128 + number
    assert (rows_in(), len(Path("p.csv").read_text().splitlines())) == (240, 121)


@pytest.mark.parametrize("name", ENDINGS)
def test_a_signal_leaves_the_old_output_of_predict(name, monkeypatch):
    number = getattr(signal, name)
    calling_first(monkeypatch, kf.ForwardRegressor, "predict", lambda: signal.raise_signal(number))
    assert run(*PREDICT, "--output", write("old", "p.csv")).status == 128 + number
    assert Path("p.csv").read_text() == "old"


@pytest.mark.parametrize(
    "command",
    [
        ("learn", "fifo", *LEARN[2:]),
        ("compare", "fifo", *COMPARE[2:]),
        ("predict", "fifo", *PREDICT[2:]),
        (*LEARN, "--predictions", "fifo"),
        (*PREDICT, "--output", "fifo"),
    ],
)
def test_ctrl_c_ends_the_wait_for_the_other_end_of_a_pipe(command):
    os.mkfifo("fifo")
    with signalled_soon("SIGINT", 0.2):
        outcome = run(*command)
    os.close(os.open("fifo", os.O_RDWR))  # This frees a thread that is still opening it.
    assert (outcome.status, rows_in()) == (130, 120)
    assert "No file was replaced" in outcome.err


@pytest.mark.parametrize(
    ("command", "rows"), [((*LEARN, "--predictions", "-"), 4120), (PREDICT, 120)]
)
def test_ctrl_c_ends_the_wait_for_a_reader_that_has_stalled(command, rows, monkeypatch):
    write_arrays(*linear_data(4000, 3))
    with pipe(closed=False) as file, ExitStack() as later:
        for method in ("prequential", "predict"):
            start = lambda: later.enter_context(signalled_soon("SIGINT"))  # noqa: E731
            calling_first(monkeypatch, kf.ForwardRegressor, method, start)
        assert status_printing_to(file, *command) == 130
    assert rows_in() == rows


def test_ctrl_c_cuts_a_long_step_and_keeps_its_first_rows(monkeypatch):
    def endless(self, rows, y):
        self.partial_fit(rows.cut(0, 50), y[:50])
        signal.raise_signal(signal.SIGINT)
        for _ in range(1000):
            time.sleep(0.01)

    monkeypatch.setattr(kf.ForwardRegressor, "prequential", endless)
    outcome = run(*LEARN, "--predictions", "p.csv")
    assert outcome.status == 130
    assert "interrupted after 50 rows" in outcome.out
    assert Path("p.csv").read_text().splitlines()[1:] == [f"{y}," for y in Y[:50]]
    wanted = kf.ForwardRegressor().fit(X, Y).partial_fit(X[:50], Y[:50])
    assert_close(kf.load("m.kf").coef_, wanted.coef_)


# Concurrent runs.


@contextmanager
def started(*arguments):
    command = [sys.executable, "-m", "kforward", *arguments]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=child_environment(), **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def holder(model):
    """A run that has its model, and waits for the rows that are written to the pipe."""
    os.mkfifo("rows")
    with started("learn", "rows", *LEARN[2:-1], model) as process, open("rows", "wb") as rows:
        yield process, rows


@pytest.mark.full_size
def test_concurrent_runs_wait_and_lose_no_rows():
    os.symlink("new.kf", "link.kf")
    with holder("new.kf") as (first, rows), started(*LEARN[:-1], "link.kf") as second:
        assert b"waiting for another run" in second.stderr.readline()
        rows.write(Path("data.csv").read_bytes())
        rows.close()
        assert (run(*LEARN[:-1], "new.kf").status, first.wait(), second.wait()) == (0, 0, 0)
    wanted = kf.ForwardRegressor().partial_fit(np.tile(X, (3, 1)), np.tile(Y, 3))
    assert_close(kf.load("new.kf").coef_, wanted.coef_)


@pytest.mark.full_size
def test_ctrl_c_ends_the_wait_for_a_run_and_a_killed_one_blocks_nobody():
    with holder("m.kf") as (first, _):
        with signalled_soon("SIGINT"):
            assert run(*LEARN).status == 130
        assert Path(".m.kf.lock").exists()
        assert run(*PREDICT).status == 0
        first.kill()
        first.wait()
    assert (run(*LEARN).status, rows_in()) == (0, 240)


def test_a_model_that_python_saved_meanwhile_is_not_overwritten(monkeypatch):
    other = kf.ForwardRegressor().fit(X[:7], Y[:7])
    calling_first(monkeypatch, kf.ForwardRegressor, "prequential", lambda: other.save("m.kf"))
    outcome = run(*LEARN)
    assert (outcome.status, rows_in()) == (1, 7)
    assert "Another program changed" in outcome.err


@pytest.mark.full_size
def test_as_a_process_it_appends_to_standard_output():
    with open(write("old\n", "all.csv"), "a") as file:
        command = [sys.executable, "-m", "kforward", *PREDICT, "--output", "/dev/stdout"]
        subprocess.run(command, stdout=file, env=child_environment(), check=True)
    assert Path("all.csv").read_text() == "old\n" + run(*PREDICT).out


# Text stays text.


@pytest.mark.parametrize("name", ["p.csv", "p.tsv"])
def test_text_stays_text_and_numbers_stay_numbers(name):
    import pyarrow.parquet

    texts = ["=A1", "+A1", "-A1", "@A1", "\tx", "\rx", "-1+1", "-", "-1.2.3", "-2024-01-01"]
    numbers = ["-1", "+2.5", "-1e-05", "-.5", "-1,234.50", "-1 234,5", "-5%", "-$12", "-3 €"]
    cells = texts + numbers
    table = {"@id": cells, "x": -np.arange(1.0, len(cells) + 1), "y": (["=a", "-3"] * 10)[1:]}
    pyarrow.parquet.write_table(pyarrow.table(table), "t.parquet")
    options = ["t.parquet", "--model", "c.kf", "--keep", "@id,x", "--ignore", "@id"]
    for command in (["learn", "--target", "y", "--predictions"], ["predict", "--output"]):
        assert run(*command, name, *options).status == 0
        with open(name, encoding="utf-8", newline="") as file:
            rows = csv.reader(file, delimiter="\t" if name == "p.tsv" else ",")
            kept, x, labels, *_ = zip(*rows, strict=True)
        assert list(kept) == [f"'{text}" for text in ["@id", *texts]] + numbers
        assert x[1:3] == ("-1", "-2")
        assert set(labels[1:]) <= {"'=a", "-3"}


# No option is ignored.


@pytest.mark.parametrize(
    ("options", "absent"),
    [
        ("--forgetting-factor auto", {"linear, bayes", "sparse-gp, auto"}),
        ("--forgetting-factor 0.9", {"linear, bayes"}),
        ("--solver woodbury", {"linear, forgetting"}),
        ("--alpha auto", set()),
    ],
)
def test_compare_says_which_models_an_option_rules_out(options, absent):
    result = run(*COMPARE, "--json", *options.split()).json
    assert {note.removeprefix("Left out ").split(":")[0] for note in result["notes"]} == absent
    ran = {f"{entry['estimator']}, {entry['style']}": entry for entry in result["results"]}
    assert not absent & ran.keys()
    name, value = options.removeprefix("--").replace("-", "_").split()
    assert {str(entry["parameters"].get(name, value)) for entry in ran.values()} == {value}


@pytest.mark.parametrize(
    "options",
    [
        "--alpha -1",
        "--activation round",
        "--n-inducing 0",
        "--forgetting-factor 2",
        "--forgetting-factor 0.9 --solver woodbury",
    ],
)
def test_compare_refuses_what_no_model_takes(options):
    assert options.split()[0] in refused(*COMPARE, *options.split())


def test_an_option_that_does_nothing_gets_a_note():
    gp = [*LEARN[:4], "--estimator", "sparse-gp", "--n-inducing", 8, "--learning-rate", 2]
    assert "--bayes-scale has no effect" in run(*LEARN, "--bayes-scale", 2).err
    assert run(*LEARN[:4], "--bayes-scale", 2, "--k", "bayes").err == ""
    assert run(*COMPARE, "--bayes-scale", 2).err == ""
    assert "--learning-rate has no effect" in run(*gp, "--no-learn-basis").err
    assert run(*gp).err == ""
    assert "--ignore has no effect on 'x1'" in run(*PREDICT, "--ignore", "x1").err
    write_arrays(*class_data(60, 3))
    assert "have not come: '9'" in run(*COMPARE[:6], "--class-weight", "9=2").err
