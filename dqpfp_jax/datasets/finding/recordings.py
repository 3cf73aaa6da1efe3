"""The order of a recording's files, and a video's frames with their depth."""

import itertools
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path

from dqpfp_jax.datasets.finding.pairing import Pair, divide_by_role, list_images, pair_inputs
from dqpfp_jax.errors import InputError
from dqpfp_jax.io.decoding import Raster
from dqpfp_jax.io.video import Video, VideoFrame


def time_order(stem: str) -> list[str | Decimal]:
    """A key that puts frame_2 before frame_10, and 1.25 before 1.5."""
    pieces = re.split(r"([0-9]+(?:\.[0-9]+)?)", stem.casefold())
    return [Decimal(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def in_time_order(pairs: Iterable[Pair]) -> list[Pair]:
    return sorted(pairs, key=lambda pair: time_order(pair[0]))


def recorded_frames(rgb: Path, depth: Path | None) -> Iterable[tuple[Raster | Path, Path | None]]:
    """The pictures of a video or a folder in order, each with its depth."""
    if rgb.is_dir():
        return [pair[1:] for pair in in_time_order(pair_inputs(rgb, depth))]
    video = Video(rgb)
    return ((frame.picture, file) for frame, file in with_depth(video, depth_frames(video, depth)))


def depth_frames(video: Video, folder: Path | None) -> list[Path]:
    """A depth map for each frame. Only their order pairs them, so one too few or too many is refused."""
    if folder is None:
        return []
    if not folder.is_dir():
        raise InputError(f"a video's depth is a folder with a file for each frame, and {folder} is not a folder")
    files = list_images(folder)
    files = divide_by_role(files)[1] or files
    if len(files) != (count := video.count_frames()):
        raise InputError(f"{video.file} has {count} frames and {folder} has {len(files)} depth maps. They must match.")
    return [files[stem] for stem in sorted(files, key=time_order)]


def with_depth(video: Video, depths: list[Path]) -> Iterator[tuple[VideoFrame, Path | None]]:
    """Takes what `depth_frames` gave."""
    for frame, depth in itertools.zip_longest(video, depths):
        if frame is None or (depths and depth is None):
            raise InputError(f"{video.file} does not decode to the {len(depths)} frames that it lists. Save it again.")
        yield frame, depth
