"""A video file's frames, upright and in order. A damaged or shortened file is refused where that shows."""

import contextlib
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dqpfp_jax.errors import InputError
from dqpfp_jax.io.decoding import Raster, decode, turn
from dqpfp_jax.io.limits import refuse_huge
from dqpfp_jax.runtime.paths import require_file

if TYPE_CHECKING:
    import av

SUFFIXES = {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".ts", ".mpg", ".mpeg"}
MAX_FRAME_PIXELS = 36_000_000  # 8K
# FFmpeg goes by content. Unchecked, a playlist under a video's name would have it read other files or the network.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,mpegvideo"
# The display matrix of each EXIF orientation. Its angle alone would show a mirrored video upside down.
_MATRICES = [(1, 0, 0, 1), (-1, 0, 0, 1), (-1, 0, 0, -1), (1, 0, 0, -1)]
_MATRICES += [(0, 1, 1, 0), (0, 1, -1, 0), (0, -1, -1, 0), (0, -1, 1, 0)]
_USUAL_RATE = Fraction(25)
_SLACK = 2.5  # frames by which a whole file may end before its stated length


class VideoFrame(NamedTuple):
    picture: Raster
    time: Fraction  # seconds from the first frame


class Video:
    """Each iteration reads the file from its start, a frame at a time."""

    def __init__(self, file: Path) -> None:
        require_file(file)
        self.file = file
        with self._opened() as (container, stream):
            self.rate = stream.guessed_rate or _USUAL_RATE
            self.time_base = stream.time_base or 1 / self.rate
            self.pixel_aspect = stream.sample_aspect_ratio or Fraction(1)
            self.colour_tags = stream.codec_context.color_primaries, stream.codec_context.color_trc
            self._seconds = Fraction(container.duration or 0, 10**6)
            self.stated_frames = stream.frames or round(self._seconds * self.rate) or None

    def count_frames(self) -> int:
        """Without decoding. The header may state none, or count frames that an edit hides."""
        with self._opened() as (container, stream):
            return sum(1 for packet in container.demux(stream) if packet.size and not packet.is_discard)

    def __iter__(self) -> Iterator[VideoFrame]:
        start, time, count = None, -1 / self.rate, 0
        with self._opened() as (container, stream):
            for count, frame in enumerate(self._frames(container, stream), 1):
                stamp = (frame.pts or 0) * self.time_base
                start = stamp if start is None else start
                time = stamp - start if stamp - start > time else time + 1 / self.rate  # A stamp may be missing.
                orientation = _orientation(frame)
                picture = decode(turn(frame.to_ndarray(format="rgb24"), orientation), "picture")
                yield VideoFrame(picture._replace(label=f"frame {count} of {self.file}", orientation=orientation), time)
            if not count:
                raise EOFError("it has no frame")

    def _frames(self, container: "av.container.InputContainer", stream: "av.VideoStream") -> Iterator["av.VideoFrame"]:
        end = Fraction(0)
        for packet in container.demux():  # of every stream, since the sound may be what lasts the longest
            if (time := packet.dts if packet.pts is None else packet.pts) is not None:
                end = max(end, (time + (packet.duration or 0)) * packet.time_base)
            if packet.stream_index == stream.index:
                for frame in stream.decode(packet):
                    if frame.is_corrupt:
                        raise EOFError(f"the frame at {float(frame.time or 0):.2f} s is broken")
                    yield frame
        if end + _SLACK / self.rate < self._seconds:
            raise EOFError(f"it ends at {float(end):.2f} s of {float(self._seconds):.2f}")

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple["av.container.InputContainer", "av.VideoStream"]]:
        import av  # Most runs meet no video, and need not wait for FFmpeg to load.

        limits = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "file"}
        try:
            with av.open(f"file:{self.file}", options=limits) as container:
                stream = container.streams.best("video")
                if not isinstance(stream, av.VideoStream) or (codec := stream.codec_context) is None:
                    raise InputError(f"{self.file} holds no video that can be decoded. Save it as H.264 in MP4.")
                refuse_huge(str(self.file), codec.height, codec.width, limit=MAX_FRAME_PIXELS)
                codec.options = {"max_pixels": str(MAX_FRAME_PIXELS)}  # for later frames
                yield container, stream
        except (av.FFmpegError, EOFError) as error:
            reason = getattr(error, "strerror", error)
            raise InputError(f"{self.file} is truncated, damaged or not a video ({reason}). Copy it again.") from error


def _orientation(frame: "av.VideoFrame") -> int:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return 1
    return int(np.argmax(np.array(_MATRICES) @ np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]])) + 1


def is_video(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()
