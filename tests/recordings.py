"""HEICs and videos for the tests to read, written by the libraries and not by us."""

import io
from fractions import Fraction

import av
import numpy as np
import pillow_heif
from PIL import ExifTags, Image


def heic(rgb, depth=None, orientation=1):
    """No encoder writes depth. An alpha plane is the same kind of item, under another name."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    pixels = np.ascontiguousarray(rgb) if depth is None else np.dstack([rgb, depth])
    photo = pillow_heif.from_bytes("RGB" if depth is None else "RGBA", pixels.shape[1::-1], pixels.tobytes())
    photo.save(stream := io.BytesIO(), quality=100, chroma=444, exif=exif.tobytes(), enc_params={"preset": "ultrafast"})
    return stream.getvalue().replace(b"auxid:1", b"auxid:2").replace(b"auxiliary:alpha", b"auxiliary:depth")


def write_video(file, frames, *, milliseconds=None, rotation=0, mirrored=False, codec="libx264", **options):
    with av.open(str(file), "w", options=options) as container:
        stream = container.add_stream(codec, rate=25, options={"qp": "0", "preset": "ultrafast"})
        context = stream.codec_context
        context.height, context.width = frames[0].shape[:2]
        context.pix_fmt, context.time_base = "yuv444p", Fraction(1, 1000 if milliseconds else 25)
        stream.set_display_rotation(rotation, hflip=mirrored)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame.pts = milliseconds[index] if milliseconds else index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file
