"""Frames to H.264 in MP4, at the size and the times of the video that they were made from."""

import contextlib
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace

from dqpfp_jax.io.video import Video

QUALITY = {"crf": "14", "preset": "veryfast"}
TICK = Fraction(1, 90_000)  # of a second


@contextlib.contextmanager
def encoding(file: Path, source: Video) -> Iterator[Callable[[np.ndarray, Fraction], None]]:
    """Gives a function that adds a grey or RGB frame at a time in seconds."""
    with av.open(f"file:{file}", "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=source.rate, options=QUALITY)
        codec, last_tick = stream.codec_context, -1

        def add(pixels: np.ndarray, time: Fraction) -> None:
            nonlocal last_tick
            if last_tick < 0:
                _describe(codec, pixels, source)
            frame = av.VideoFrame.from_ndarray(pixels, format="gray" if pixels.ndim == 2 else "rgb24").reformat(
                codec.width,
                codec.height,
                codec.pix_fmt,
                src_color_range=ColorRange.JPEG,
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
            )
            frame.pts = last_tick = max(round(time / TICK), last_tick + 1)
            frame.time_base = TICK
            container.mux(stream.encode(frame))

        yield add
        if last_tick >= 0:
            container.mux(stream.encode())


def _describe(codec: av.VideoCodecContext, pixels: np.ndarray, source: Video) -> None:
    codec.height, codec.width = pixels.shape[:2]
    # Every player knows the first form, but it has no odd sides.
    codec.pix_fmt = "yuv444p" if codec.height % 2 or codec.width % 2 else "yuv420p"
    codec.time_base, codec.sample_aspect_ratio = TICK, source.pixel_aspect
    codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
    if pixels.ndim == 3:
        codec.color_primaries, codec.color_trc = source.colour_tags
