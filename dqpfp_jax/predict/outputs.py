"""The PNG files of `dqpfp predict`. All files of one stem come from one run."""

import getpass
import os
import tempfile
import threading
import zlib
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from filelock import FileLock

from dqpfp_jax.datasets.finding.folder_roles import role_folders
from dqpfp_jax.datasets.finding.pairing import Pair
from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.io.decoding import Raster
from dqpfp_jax.predict.maps import to_grey_levels
from dqpfp_jax.predict.views import VIEWS
from dqpfp_jax.runtime.files import digest_of, sha256
from dqpfp_jax.runtime.guard import Guard
from dqpfp_jax.runtime.seals import PNG_HEADER_BYTES, Seal, is_unedited, png_chunk, read_seal, sealed


class Outputs:
    """A map goes to `folder/<stem>.png`, and each view to a folder inside, where no scorer takes it for a map."""

    def __init__(self, folder: Path, views: Sequence[str], threshold: float, guard: Guard, run: Seal) -> None:
        """`run` has the weights and settings that every file is sealed with."""
        if folder.is_file() or (folder.suffix.lower() == ".png" and not folder.exists()):
            raise InputError(f"{setting('out')} is the folder that gets <stem>.png, and cannot be the file {folder}")
        self._folder, self._views, self._threshold, self._guard, self._run = folder, views, threshold, guard, run
        # Several runs may share the folder, so they take turns, a stem at a time. The lock leaves no file among maps.
        name = f"dqpfp-{digest_of([os.path.realpath(folder), getpass.getuser()])}.lock"
        self._other_runs = FileLock(Path(tempfile.gettempdir(), name), poll_interval=0.002)
        self._other_threads = threading.Lock()

    @property
    def folders(self) -> list[Path]:
        return [self._folder, *(self._folder / view for view in self._views)]

    def check(self, pair: Pair) -> None:
        """Raises if a file of this pair may not be written."""
        is_new = not any(self._file(view, pair[0]).exists() for view in ("", *VIEWS))
        self._checked_views(pair[0], self._run if is_new else self._seal(pair))

    def refuse_ground_truth(self, pictures: Path, pairs: Sequence[Pair]) -> None:
        """A dataset's masks are no input of a prediction, but they cannot be made again."""
        taken = [folder for folder in self.folders if folder.is_dir()]
        roles = role_folders(pictures.resolve().parent) if taken and pictures.is_dir() else {}
        for masks in (folder for folder, role in roles.items() if role == "masks" and any(map(folder.samefile, taken))):
            files = (masks / f"{stem}.png" for stem, *_ in pairs)
            if any(file.is_file() and not read_seal(file.read_bytes()) for file in files):
                raise InputError(f"{masks} holds the masks of these pictures, which are kept. Write somewhere else.")

    def write(self, pair: Pair, picture: Raster, probabilities: np.ndarray) -> None:
        stem, seal, grey = pair[0], self._seal(pair), to_grey_levels(probabilities)

        def encoded(view: str) -> bytes:
            return sealed(_png(VIEWS[view](picture, grey, self._threshold) if view else grey, picture.profile), seal)

        contents = {view: encoded(view) for view in ("", *self._views)}
        with self._other_threads, self._other_runs:
            for view in self._checked_views(stem, seal):
                self._guard.write(self._file(view, stem), contents.get(view) or encoded(view))

    def _checked_views(self, stem: str, seal: Seal) -> list[str]:
        """The map, the views that were asked for, and those that another run left, which would no longer match."""
        others = {view: self._file(view, stem) for view in VIEWS if view not in self._views}
        contents = {view: file.read_bytes() for view, file in others.items() if file.is_file()}
        stale = [view for view, content in contents.items() if read_seal(content) != seal and is_unedited(content)]
        for view in (views := ["", *self._views, *stale]):
            self._guard.check(self._file(view, stem), seal=seal)
        return views

    def _file(self, view: str, stem: str) -> Path:
        return self._folder / view / f"{stem}.png"

    def _seal(self, pair: Pair) -> Seal:
        files = pair[1:]
        contents = [sha256(file.read_bytes()) for file in files if os.access(file, os.R_OK)]
        paths = [os.path.realpath(file) for file in files]
        return self._run._replace(input_paths=digest_of(paths), input_contents=digest_of(contents))


def _png(pixels: np.ndarray, colour_profile: bytes) -> bytes:
    """OpenCV encodes several times faster than Pillow, but writes no colour profile."""
    if pixels.ndim == 2:
        return cv2.imencode(".png", pixels)[1].tobytes()
    pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    content = cv2.imencode(".png", pixels)[1].tobytes()
    profile = png_chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(colour_profile)) if colour_profile else b""
    return content[:PNG_HEADER_BYTES] + profile + content[PNG_HEADER_BYTES:]
