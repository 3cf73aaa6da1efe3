"""The PNG files of `dqpfp predict`. Each is signed, so that a later run knows which files it may replace."""

import dataclasses
import io
import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL.PngImagePlugin import putchunk

from dqpfp_jax.data.decoding import Raster
from dqpfp_jax.data.pairing import Pair
from dqpfp_jax.errors import InputError
from dqpfp_jax.files import write_atomically
from dqpfp_jax.predict.maps import to_grey_levels
from dqpfp_jax.predict.views import VIEWS

SIGNATURE = (b"tEXt", b"Software\0dqpfp-jax")
PNG_HEADER_BYTES = 33


@dataclasses.dataclass(frozen=True)
class Outputs:
    """A map goes to `folder/<stem>.png`, and each view to a folder inside, where no scorer takes it for a map."""

    folder: Path
    views: Sequence[str]
    threshold: float

    @property
    def folders(self) -> list[Path]:
        return [self.folder, *(self.folder / view for view in self.views)]

    def refuse_to_overwrite(self, pairs: Sequence[Pair], given: Sequence[Path]) -> None:
        """Inputs, masks and other methods' maps go by the same names as ours, and one of ours may be an input now."""
        if self.folder.is_file() or (self.folder.suffix.lower() == ".png" and not self.folder.exists()):
            raise InputError(f"--out is the folder that gets <stem>.png, so it cannot be the file {self.folder}")
        inputs = {os.path.realpath(file) for _, *files in pairs for file in files}
        for target in (folder / f"{stem}.png" for folder in self.folders for stem, _, _ in pairs):
            if os.path.lexists(target) and not _is_signed(target):
                raise InputError(f"{target} exists, and is not a map that dqpfp wrote. Choose another --out.")
            if os.path.realpath(target) in inputs:
                raise InputError(f"{target} is an input. Choose another --out.")
        for folder in self.folders:
            if folder.resolve() in map(Path.resolve, given):
                raise InputError(f"{folder} is a folder of inputs, which maps would spoil. Choose another --out.")

    def write(self, stem: str, picture: Raster, probabilities: np.ndarray) -> None:
        grey = to_grey_levels(probabilities)
        all_pixels = [grey, *(VIEWS[view](picture, grey, self.threshold) for view in self.views)]
        for folder, pixels in zip(self.folders, all_pixels, strict=True):
            write_atomically(folder / f"{stem}.png", _signed_png(pixels))


def _signed_png(pixels: np.ndarray) -> bytes:
    """OpenCV encodes several times faster than Pillow, but writes no text."""
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    content, signature = cv2.imencode(".png", pixels)[1].tobytes(), io.BytesIO()
    putchunk(signature, *SIGNATURE)
    return content[:PNG_HEADER_BYTES] + signature.getvalue() + content[PNG_HEADER_BYTES:]


def _is_signed(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return b"".join(SIGNATURE) in stream.read(128)
