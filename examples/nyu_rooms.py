"""Makes a folder for `config.data.rooms` from NYUv2: the frames without people, and without their white border.

python examples/nyu_rooms.py datasets/nyu datasets/NYUv2
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

PERSON = 30  # among the 40 classes, counted from 0
NEIGHBOURS = 2  # The frames beside one with a person show the same room, which may be used for testing.
INSIDE_BORDER = np.s_[8:-8, 8:-8]


def write_rooms(source: Path, out: Path) -> int:
    """`source` has `nyu_images`, `nyu_depths` and `nyu_labels40`, with numbered files. It gives the count."""
    labels = {int(file.stem): file for file in (source / "nyu_labels40").glob("*.png")}
    peopled = [number for number, file in labels.items() if (_read(file) == PERSON).any()]
    kept = labels.keys() - {number + offset for number in peopled for offset in range(-NEIGHBOURS, NEIGHBOURS + 1)}
    for theirs, ours, suffix in (("nyu_images", "RGB", "jpg"), ("nyu_depths", "depth", "png")):
        (out / ours).mkdir(parents=True)
        for name in (f"{number}.{suffix}" for number in kept):
            options = [cv2.IMWRITE_JPEG_QUALITY, 80] if suffix == "jpg" else [cv2.IMWRITE_PNG_COMPRESSION, 9]
            cv2.imwrite(str(out / ours / name), _read(source / theirs / name)[INSIDE_BORDER], options)
    return len(kept)


def _read(file: Path) -> np.ndarray:
    return np.asarray(cv2.imdecode(np.fromfile(file, np.uint8), cv2.IMREAD_UNCHANGED))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path, help="a new folder")
    arguments = parser.parse_args()
    print(f"Wrote {write_rooms(arguments.source, arguments.out)} rooms to {arguments.out}.")
