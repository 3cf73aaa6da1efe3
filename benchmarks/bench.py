"""What the user asked for, and the files that rows share."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import pictures
from benchmarks.workers import Failure, ask


class Stepping(NamedTuple):
    """How training steps are timed."""

    steps: int  # between two waits for the device
    settling: float  # seconds


def stepping_for(*, on_cpu: bool) -> Stepping:
    """A CPU's heap can move in the first ten steps, each of which then faults gigabytes in and takes twice as long."""
    return Stepping(steps=1, settling=10) if on_cpu else Stepping(steps=20, settling=0.5)


@dataclass
class Bench:
    """A size that is None is left to each row."""

    scratch: Path
    platform: str  # JAX's: cpu, gpu or tpu
    picture: tuple[int, int] = (640, 480)
    batch_size: int | None = None
    image_size: int | None = None
    count: int | None = None
    peers: Sequence[str] | None = None
    winners: dict[str, str] = field(default_factory=dict)  # the peer's fastest setting in each row so far

    @property
    def on_cpu(self) -> bool:
        return self.platform == "cpu"

    @property
    def stepping(self) -> Stepping:
        return stepping_for(on_cpu=self.on_cpu)

    @property
    def torch_device(self) -> str:
        return "cuda" if self.platform == "gpu" else self.platform

    @property
    def picture_text(self) -> str:
        return "{} x {}".format(*self.picture)

    @property
    def prediction_size(self) -> int:
        return self.image_size or 256

    def settings(self, known: Sequence[str], *, as_in: str = "") -> list[str]:
        """The peer's settings to try. If the row `as_in` has just found the fastest for the same network, that one."""
        wanted = self.peers or (("plain", self.winners[as_in]) if as_in in self.winners else known)
        if not (settings := [setting for setting in known if setting in wanted]):
            raise Failure(f"--peers names none of this row's settings: {', '.join(known)}")
        return settings

    def recipe(self, name: str, dtype: str, batch_size: int = 10, image_size: int = 256) -> dict[str, Any]:
        """A recipe's name and what changes in it. The ImageNet weights would need a download, and change no time."""
        sizes = {"batch_size": self.batch_size or batch_size, "image_size": self.image_size or image_size}
        return {"recipe": name, "dtype": dtype, "pretrained": "none", "remat": False, "data.near": "low", **sizes}

    def files(self, count: int) -> Path:
        if not (folder := self.scratch / f"files-{count}").exists():
            pictures.write_files(folder, count, *self.picture)
        return folder

    @functools.cached_property
    def frame(self) -> tuple[np.ndarray, np.ndarray]:
        shot = next(pictures.shots(1, *self.picture))
        return shot.rgb, shot.depth

    @functools.cached_property
    def weights(self) -> tuple[Path, Path]:
        """Ours, and the twin's."""
        return ask("benchmarks.weights:write", folder=self.scratch, size=self.prediction_size)
