"""Teach image classes from a few pictures each, one class after another.

    python examples/teach_images.py             # CIFAR-100 samples, from KFORWARD_DATA
    python examples/teach_images.py my_photos   # my_photos/<class>/<picture>

A frozen DINOv2-small turns each picture into 384 numbers, and kforward learns each class in one
call, without the pictures of earlier classes. Needs torch, torchvision, transformers and pillow.
"""

import argparse
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

import kforward as kf

DATA = Path(os.environ.get("KFORWARD_DATA", Path(__file__).resolve().parents[2] / "shared/data"))
SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
Pictures = list[Path | NDArray]


def load_embedder(name: str) -> Callable[[Pictures], NDArray]:
    import torch
    from transformers import AutoImageProcessor, AutoModel

    processor, backbone = AutoImageProcessor.from_pretrained(name), AutoModel.from_pretrained(name)

    @torch.inference_mode()
    def embed(pictures: Pictures) -> NDArray:
        inputs = (processor(open_picture(picture), return_tensors="pt") for picture in pictures)
        features = torch.cat([backbone(**one).pooler_output.flatten(1) for one in inputs])
        return torch.nn.functional.normalize(features).numpy()

    return embed


def open_picture(picture: Path | NDArray) -> Image.Image:
    if not isinstance(picture, Path):
        return Image.fromarray(picture)
    try:
        with Image.open(picture) as image:
            return ImageOps.exif_transpose(image).convert("RGB")
    except OSError as error:
        raise SystemExit(f"{picture} cannot be read as a picture: {error}") from None


def from_folder(folder: Path, shots: int) -> dict[str, tuple[Pictures, Pictures]]:
    """For each class, the pictures to learn from, and the rest to test on."""
    classes = {}
    for path in sorted(folder.glob("[!.]*/")):
        files = sorted(file for file in path.glob("[!.]*") if file.suffix.lower() in SUFFIXES)
        if files:
            classes[path.name] = (files[:shots], files[shots:])
    if not classes:
        raise SystemExit(f"{folder} has no pictures. Give it a folder for each class.")
    return classes


def from_cifar(count: int, shots: int) -> dict[str, tuple[Pictures, Pictures]]:
    path = DATA / "cifar100/sample_images.npz"
    if not path.exists():
        raise SystemExit(f"{path} does not exist. Set KFORWARD_DATA, or name a folder of pictures.")
    sample = dict(np.load(path))
    return {
        str(sample["class_names"][label]): (
            list(sample["X_train"][sample["y_train"] == label][:shots]),
            list(sample["X_test"][sample["y_test"] == label]),
        )
        for label in np.random.default_rng(0).permutation(len(sample["class_names"]))[:count]
    }


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, nargs="?", help="with a folder for each class")
    parser.add_argument("--shots", type=int, default=5, help="pictures to learn of each class")
    parser.add_argument("--classes", type=int, default=10, help="how many of CIFAR's")
    parser.add_argument("--model", default="facebook/dinov2-small", help="a name or a folder")
    parser.add_argument("--save", type=Path, help="keep the classifier in this file")
    arguments = parser.parse_args(argv)
    if min(arguments.shots, arguments.classes) < 1:
        parser.error("--shots and --classes must be at least 1")
    if arguments.folder:
        classes = from_folder(arguments.folder, arguments.shots)
    else:
        classes = from_cifar(arguments.classes, arguments.shots)
    embed = load_embedder(arguments.model)

    model = kf.EmbeddingClassifier(random_state=0)
    X_test, y_test = [], []
    for name, (examples, tests) in classes.items():
        model.partial_fit(embed(examples), [name] * len(examples))

        if tests:
            X_test.extend(embed(tests))
            y_test.extend([name] * len(tests))
        score = f"{model.score(X_test, y_test):.1%} of {len(y_test)}" if y_test else "no"
        print(f"learned {name} from {len(examples)} pictures; {score} test pictures right")
    if arguments.save:
        model.save(arguments.save)


if __name__ == "__main__":
    main()
