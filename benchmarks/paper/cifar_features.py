"""Make the frozen DINOv2-small features that cifar.py learns from.

Each image is enlarged to 112 × 112, and its feature is the model's pooled output, in half
precision. The images come from their authors' site, through torchvision, or from --images. A run
that was stopped goes on from its last 1,000 images.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm.auto import tqdm

from benchmarks import common
from benchmarks.paper import data, runs
from kforward._base.files import replacing

MODEL = "facebook/dinov2-small"
CHUNK = 1000
PARTS = ("train", "test")
Embed = Callable[[NDArray], NDArray]


def download_images(folder: Path) -> dict[str, NDArray]:
    from torchvision.datasets import CIFAR100

    arrays = {}
    for part in PARTS:
        try:
            images = CIFAR100(folder, train=part == "train", download=True)
        except (OSError, RuntimeError) as error:
            raise SystemExit(
                f"CIFAR-100 cannot be fetched from {CIFAR100.url} ({error}). Put that file in "
                f"{folder}, or pass --images."
            ) from None
        order = np.argsort(images.targets, kind="stable")
        arrays[f"X_{part}"], arrays[f"y_{part}"] = (
            images.data[order],
            np.array(images.targets)[order],
        )
    return {**arrays, "class_names": np.array(images.classes)}


def load_backbone(size: int) -> Embed:
    import torch
    from transformers import AutoImageProcessor, AutoModel

    normalise = AutoImageProcessor.from_pretrained(
        MODEL, do_resize=False, do_center_crop=False, do_rescale=False
    )
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = AutoModel.from_pretrained(MODEL).to(device)

    @torch.inference_mode()
    def embed(images: NDArray) -> NDArray:
        # Torch's bicubic kernel is not Pillow's, and the features are sensitive to the difference.
        pixels = torch.from_numpy(images).permute(0, 3, 1, 2) / 255
        pixels = torch.nn.functional.interpolate(pixels, size, mode="bicubic").clamp(0, 1)
        inputs = normalise(list(pixels), return_tensors="pt", input_data_format="channels_first")
        return model(**inputs.to(device)).pooler_output.cpu().numpy()

    return embed


def embed_all(images: NDArray, embed: Embed, chunks: Path, label: str) -> NDArray:
    features = []
    with tqdm(total=len(images), desc=label, unit="image") as bar:
        for first in range(0, len(images), CHUNK):
            own = images[first : first + CHUNK]
            path = chunks / f"{runs.fingerprint(own)}.npy"
            if path.exists():
                bar.update(len(own))
            else:
                done = []
                for start in range(0, len(own), 50):
                    done.append(embed(own[start : start + 50]))
                    bar.update(len(done[-1]))
                with replacing(path) as file:
                    np.save(file, np.concatenate(done).astype(np.float16))
            features.append(np.load(path))
    return np.concatenate(features)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=common.ROOT / "build" / data.CIFAR_FEATURES)
    parser.add_argument(
        "--images", type=Path, help="an .npz of X_train, y_train, X_test and y_test, in uint8 RGB"
    )
    parser.add_argument("--size", type=int, default=112, help="in pixels; larger is more accurate")
    arguments = parser.parse_args(argv)
    if arguments.images and not arguments.images.is_file():
        parser.error(f"{arguments.images} does not exist")
    folder = arguments.output.parent
    chunks = folder / f"chunks-{arguments.size}"
    chunks.mkdir(parents=True, exist_ok=True)
    try:
        arrays = dict(np.load(arguments.images)) if arguments.images else download_images(folder)
        embed = load_backbone(arguments.size)
    except ImportError as error:
        raise SystemExit(f'{error}. Run: pip install ".[paper]"') from None
    for part in PARTS:
        arrays[f"X_{part}"] = embed_all(arrays[f"X_{part}"], embed, chunks, part)
    with replacing(arguments.output) as file:
        np.savez_compressed(file, **arrays)
    print(f"The features are in {arguments.output}.")


if __name__ == "__main__":
    main()
