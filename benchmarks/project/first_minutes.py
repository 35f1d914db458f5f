"""What a newcomer waits for: `kforward info`, the README's first command, and a rebuild.

    python -m benchmarks.project.first_minutes info|install|rebuild [--against COMMIT]

info      beside `python -c "import numpy"`: the medians of 21 alternating runs.
install   the README's first command in a clean clone of HEAD, and of the other commit if one is
          named. pip's cache of downloads is used.
rebuild   the first import after a change to one C++ file, in the manual's editable install.

It needs Linux or macOS.
"""

import argparse
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import ROOT, processor

EDITED = "cpp/kforward/forward/hedge.cpp"


def seconds(*command: str, folder: Path) -> tuple[float, float]:
    """By the clock, and of the processor."""
    before, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return time.perf_counter() - start, used


def clone(commit: str, work: Path) -> Path:
    os.environ.pop("PYTHONPATH", None)  # It would hide what is installed from the clone.
    folder = Path(tempfile.mkdtemp(dir=work))
    name = subprocess.check_output(["git", "rev-parse", commit], cwd=ROOT, text=True).strip()
    subprocess.run(["git", "clone", "-q", "--no-checkout", ROOT, folder], check=True)
    subprocess.run(["git", "checkout", "-q", name], cwd=folder, check=True)
    return folder


def lines(page: Path, pattern: str) -> list[str]:
    return re.findall(f"(?m)^{pattern}$", page.read_text("utf-8"))


def info(work: Path) -> None:
    (work / "rows.csv").write_text("x,y\n" + "".join(f"{n},{n * n}\n" for n in range(500)))
    kforward = sys.executable, "-m", "kforward"
    seconds(*kforward, "learn", "rows.csv", "--target", "y", "--model", "m.kf", folder=work)
    commands = {
        "import numpy": (sys.executable, "-c", "import numpy"),
        "kforward --help": (*kforward, "--help"),
        "kforward info": (*kforward, "info", "m.kf"),
    }
    rounds = [[seconds(*command, folder=work) for command in commands.values()] for _ in range(21)]
    for name, runs in zip(commands, zip(*rounds, strict=True), strict=True):
        clock, used = map(statistics.median, zip(*runs, strict=True))
        print(f"{name}: {1000 * clock:.0f} ms, and {1000 * used:.0f} ms of processor")


def install(commit: str, work: Path) -> None:
    folder = clone(commit, work)
    first = lines(folder / "README.md", "python3 -m venv .*")[0]
    clock, used = seconds("sh", "-ec", first, folder=folder)
    print(f"{commit}: {clock:.0f} s, and {used:.0f} s of processor", flush=True)


def rebuild(work: Path) -> None:
    folder = clone("HEAD", work)
    steps = lines(folder / "docs" / "building.md", "pip install (?:scikit-build|--no-build).*")
    within = "sh", "-ec", '. .venv/bin/activate; eval "$0"'
    seconds(sys.executable, "-m", "venv", ".venv", folder=folder)
    seconds(*within, "\n".join(steps), folder=folder)  # A step may end in a comment.
    with open(folder / EDITED, "a") as file:
        file.write("// Changed.\n")
    clock, used = seconds(*within, "python -c 'import kforward'", folder=folder)
    print(f"after a change to {EDITED}: {clock:.0f} s, and {used:.0f} s of processor")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["info", "install", "rebuild"])
    parser.add_argument("--against", metavar="COMMIT")
    options = parser.parse_args()
    print(f"{processor()}, {os.cpu_count()} cores", flush=True)
    with tempfile.TemporaryDirectory() as name:
        if options.what == "info":
            info(Path(name))
        elif options.what == "rebuild":
            rebuild(Path(name))
        else:
            for commit in filter(None, ["HEAD", options.against]):
                install(commit, Path(name))


if __name__ == "__main__":
    main()
