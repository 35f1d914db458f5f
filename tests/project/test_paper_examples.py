"""The examples that go with the paper's experiments, with stand-ins for the pretrained models."""

import gzip
import importlib
import io

import numpy as np
import pytest
from helpers import ROOT, class_data
from matplotlib import pyplot
from PIL import Image
from sklearn.feature_extraction.text import HashingVectorizer

import kforward as kf

pyplot.switch_backend("agg")

INTENTS = (
    'text,category\n"lost, my\ncard",card\ncard is lost,card\nexchange rate,rate\nbad rate,rate\n'
)


@pytest.fixture
def load(monkeypatch, tmp_path):
    """Imports an example, with tmp_path as its data folder."""
    monkeypatch.syspath_prepend(ROOT / "examples")

    def example(name):
        module = importlib.import_module(name)
        monkeypatch.setattr(module, "DATA", tmp_path)
        return module

    return example


def refuse(*arguments, **options):
    raise OSError("no route")


def test_letters_prints_three_styles_and_draws(load, monkeypatch, tmp_path, capsys):
    example, figure = load("letters"), tmp_path / "curves.png"
    monkeypatch.setattr(example, "fetch_openml", refuse)
    with pytest.raises(SystemExit, match=r"no route.*KFORWARD_DATA"):
        example.main([])
    (tmp_path / "uci").mkdir()
    table = np.column_stack(class_data(400, classes=4))
    np.savetxt(tmp_path / "uci/letters.csv.gz", table, delimiter=",", header="names")
    example.main(["--nodes=16", f"--figure={figure}"])
    pyplot.close("all")
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:4]]
    assert [row[0] for row in rows] == ["edRVFL-R", "edRVFL-kF", "edRVFL-kF-Bayes"]
    assert all(float(row[1].rstrip("%")) > 75 for row in rows)
    assert figure.read_bytes().startswith(b"\x89PNG")


def test_images_from_a_folder(load, monkeypatch, tmp_path, capsys):
    example = load("teach_images")

    def colours(pictures):
        return np.array([example.open_picture(p).getpixel((0, 0)) for p in pictures]) / 255

    monkeypatch.setattr(example, "load_embedder", lambda name: colours)
    with pytest.raises(SystemExit, match="KFORWARD_DATA"):
        example.main([])
    with pytest.raises(SystemExit, match="no pictures"):
        example.main([str(tmp_path)])
    for colour, count in {"blue": 2, "lime": 3, "red": 4}.items():
        (tmp_path / colour).mkdir()
        (tmp_path / colour / "notes.txt").touch()
        for number in range(count):
            Image.new("RGBA", (4, 4), colour).save(tmp_path / colour / f"{number}.PNG")
    example.main([str(tmp_path), "--shots=2", f"--save={tmp_path / 'model'}"])
    assert "red from 2 pictures; 100.0% of 3 test" in capsys.readouterr().out
    assert kf.load(tmp_path / "model").predict_one([0, 0, 1]) == "blue"
    (tmp_path / "red/0.PNG").write_text("not a picture")
    with pytest.raises(SystemExit, match=r"0.PNG cannot be read"):
        example.main([str(tmp_path)])


def test_intents_from_the_folder_or_the_source(load, monkeypatch, tmp_path, capsys):
    example = load("add_intents")
    words = HashingVectorizer(n_features=64)
    monkeypatch.setattr(example, "load_embedder", lambda _: lambda t: words.transform(t).toarray())
    monkeypatch.setattr("urllib.request.urlopen", refuse)
    with pytest.raises(SystemExit, match=r"no route.*KFORWARD_DATA"):
        example.main([])

    (tmp_path / "text").mkdir()
    (tmp_path / "text/banking77_train.csv.gz").write_bytes(gzip.compress(INTENTS.encode()))
    asked = []

    def answer(url, timeout):
        asked.append(url)
        return io.BytesIO(INTENTS.encode())

    monkeypatch.setattr("urllib.request.urlopen", answer)
    example.main(["exchange rate", "zebra", f"--export={tmp_path / 'small.kf'}"])
    assert asked == [f"{example.SOURCE}/test.csv"]
    output = capsys.readouterr().out
    assert "2 intents: 100.00% of 4" in output
    assert "'exchange rate': rate" in output
    assert "Corrected, it is opening_hours" in output
    assert "opening_hours" in kf.load(tmp_path / "small.kf").classes_
