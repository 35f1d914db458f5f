"""A program that follows a released manual keeps working. Its answers may have improved."""

import re

import pin
import pytest
from samples import blocks, run_samples


def pages():
    """Those whose samples are all on another release's page are left out, to save time."""
    found = [
        (f"{path.parent.name}/{name}", text, {code for *_, code in blocks(text)})
        for path in sorted(pin.RELEASES.glob("*/samples.md"))
        for name, text in re.findall(
            r"(?ms)^## (\S+\.md)\n(.*?)(?=^## \S+\.md$|\Z)", path.read_text("utf-8")
        )
    ]
    covered = []
    for name, text, codes in sorted(found, key=lambda page: -len(page[2])):
        if not any(codes <= other for other in covered):
            covered.append(codes)
            yield pytest.param(name, text, id=name)


@pytest.mark.full_size
@pytest.mark.filterwarnings("ignore:.*invalid escape sequence")  # In padasip's docstrings.
@pytest.mark.parametrize(("name", "text"), list(pages()))
def test_the_samples_still_run(name, text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    for printed, shown in run_samples(text, name):
        assert printed or not shown


def test_every_release_has_its_samples():
    releases = {path.parent for path in pin.RELEASES.glob("*/answers.json")}
    assert releases == {path.parent for path in pin.RELEASES.glob("*/samples.md")}
