"""The folder that `dqpfp predict` writes. All files of one stem come from one run."""

import contextlib
import getpass
import json
import os
import tempfile
import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from filelock import FileLock

from dqpfp_jax.datasets.finding.folder_roles import masks_beside
from dqpfp_jax.datasets.finding.pairing import Pair
from dqpfp_jax.errors import InputError, WouldOverwrite, setting
from dqpfp_jax.predict.prediction import Prediction
from dqpfp_jax.predict.views import MAP, VIEWS, Style, has_cloud
from dqpfp_jax.runtime.files import digest_of, file_sha256
from dqpfp_jax.runtime.guard import Guard
from dqpfp_jax.runtime.seals import PNG_HEADER_BYTES, Seal, png_chunk

NOTES = ".dqpfp"
MEASURED = ("objects", "clouds")  # They depend on the intrinsics, which the map and so the seal do not.
PICTURE_SUFFIXES = dict.fromkeys(VIEWS, ".png") | {"objects": ".json", "clouds": ".ply"}


class Outputs:
    """A map goes to `folder/<stem>.png`, and each view to a folder inside, where no scorer takes it for a map."""

    def __init__(
        self, folder: Path, views: Sequence[str], style: Style, run: Seal, inputs: Sequence[Path], *, overwrite: bool
    ) -> None:
        """`run` has the weights and settings that every file is sealed with. `inputs` begins with the pictures."""
        if folder.is_file() or (folder.suffix.lower() in (".png", ".mp4") and not folder.exists()):
            raise InputError(f"{setting('out')} is the folder that gets the results, and cannot be the file {folder}")
        self.folder, self.views, self.style, self._run = folder, [MAP, *views], style, run
        # A dataset's masks are no input of a prediction, but they cannot be made again.
        truth = masks_beside(inputs[0]) if folder.is_dir() else []
        self.guard = Guard(inputs, overwrite=overwrite, ground_truth=truth, notes=folder / NOTES)
        name = f"dqpfp-{digest_of([os.path.realpath(folder), getpass.getuser()])}.lock"
        self._other_runs = FileLock(Path(tempfile.gettempdir(), name), poll_interval=0.002)
        self._other_threads = threading.Lock()

    def check(self, pair: Pair) -> None:
        """Raises if a file of this pair may not be written."""
        files = self.files(pair[0], PICTURE_SUFFIXES)
        with self.turn():  # or another run's file could appear after the look that spares reading the inputs
            self.checked_views(files, self.seal(pair[1:]) if any(map(Path.exists, files.values())) else self._run)

    def write(self, pair: Pair, prediction: Prediction) -> None:
        files, seal = self.files(pair[0], PICTURE_SUFFIXES), self.seal(pair[1:])

        def encoded(view: str) -> bytes:
            return _encoded(VIEWS[view](prediction, self.style), prediction.frame.picture.profile)

        contents = {view: encoded(view) for view in self.views}
        with self.turn():
            views = self.checked_views(files, seal, MEASURED if prediction.frame.camera.intrinsics else ())
            if "clouds" in views and not has_cloud(prediction):
                if not self.guard.overwrite:
                    raise WouldOverwrite(
                        f"{files['clouds']} would no longer match its map, and cannot be made again without metric"
                        f" depth and {setting('intrinsics')}"
                    )
                self.guard.remove(files[views.pop(views.index("clouds"))])
            for view in views:
                self.guard.write(files[view], contents.get(view) or encoded(view), seal=seal)

    def files(self, stem: str, suffixes: dict[str, str]) -> dict[str, Path]:
        return {view: self.folder / view / f"{stem}{suffix}" for view, suffix in suffixes.items()}

    def checked_views(self, files: dict[str, Path], seal: Seal, outdated: Sequence[str] = ()) -> list[str]:
        """The map, the views that were asked for, and those that another run left, if they would no longer match.

        The `outdated` ones would not, whatever their seal.
        """
        others = {
            view: self.guard.origin(file) for view, file in files.items() if view not in self.views and file.is_file()
        }
        stale = [
            view
            for view, (old_seal, is_unedited) in others.items()
            if is_unedited and (old_seal != seal or view in outdated)
        ]
        for view in (views := [*self.views, *stale]):
            self.guard.check(files[view], seal=seal)
        return views

    def seal(self, inputs: Iterable[Path | None]) -> Seal:
        files = list(filter(None, inputs))
        contents = [file_sha256(file) for file in files if os.access(file, os.R_OK)]
        paths = [os.path.realpath(file) for file in files]
        return self._run._replace(input_paths=digest_of(paths), input_contents=digest_of(contents))

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Several runs may share the folder, so they take turns, a stem at a time. The lock is kept elsewhere."""
        with self._other_threads, self._other_runs:
            yield


def _encoded(view: Any, colour_profile: bytes) -> bytes:
    if isinstance(view, np.ndarray):
        return _png(view, colour_profile)
    return view if isinstance(view, bytes) else ("[" + ",\n ".join(map(json.dumps, view)) + "]\n").encode()


def _png(pixels: np.ndarray, colour_profile: bytes) -> bytes:
    """OpenCV encodes several times faster than Pillow, but writes no colour profile."""
    if pixels.ndim == 2:
        return cv2.imencode(".png", pixels)[1].tobytes()
    pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    content = cv2.imencode(".png", pixels)[1].tobytes()
    profile = png_chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(colour_profile)) if colour_profile else b""
    return content[:PNG_HEADER_BYTES] + profile + content[PNG_HEADER_BYTES:]
