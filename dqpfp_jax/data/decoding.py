"""Files and arrays to upright pixels at their own bit depth. Nothing here knows what the pixels mean."""

import io
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

import cv2
import numpy as np
from PIL import (
    BmpImagePlugin,
    ExifTags,
    Image,
    JpegImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from dqpfp_jax.errors import InputError


@runtime_checkable
class Array(Protocol):
    """NumPy's, JAX's or another library's."""

    def __array__(self) -> np.ndarray: ...


Source = str | os.PathLike | Array | Image.Image

MAX_PIXELS = 128_000_000
FORMATS = "PNG, JPEG, BMP, TIFF, WebP, PGM, PFM or .npy"

# Chosen by signature, since extensions lie. Image.open would do the same, but under Pillow's own, lower, size limit.
_PILLOW_FORMATS: dict[bytes, Callable[[io.BytesIO], Image.Image]] = {
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"\x89P": PngImagePlugin.PngImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"RI": WebPImagePlugin.WebPImageFile,
    **dict.fromkeys([b"P5", b"P6", b"Pf"], PpmImagePlugin.PpmImageFile),
}
_BIG_TIFF = 43
_DEEP_TIFF_NUMBERS = {(16, 1), (16, 2), (32, 2), (32, 3), (64, 3)}  # bits; 1 unsigned, 2 signed, 3 float
_LAZY_LOADING = threading.Lock()  # an opened Pillow image reads its file on first use, which two threads would garble


class Encoded(NamedTuple):
    """A file that is already in memory."""

    label: str
    content: bytes


File = Path | Encoded


class Raster(NamedTuple):
    """Decoded pixels, with their own EXIF orientation applied."""

    label: str  # what messages call it
    pixels: np.ndarray  # [H, W] or [H, W, 3]; uint8, uint16 or float32
    alpha: np.ndarray | None
    orientation: int  # the EXIF tag; 1 if there is none
    content: bytes  # the picture file; empty for an array

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]


def decode(source: Source | Encoded, role: str) -> Raster:
    """Reads a file, an array or a Pillow image. `role` names the last two in messages."""
    if isinstance(source, str | os.PathLike):
        source = read_file(Path(source))
    if isinstance(source, Image.Image):
        return _from_pillow(f"the {role} image", source)
    if isinstance(source, Array):
        return _raster(f"the {role} array", np.asanyarray(source))
    if not isinstance(source, Encoded):
        raise InputError(f"the {role} must be a path, an array or a Pillow image, not {type(source).__name__}")
    label, content = source
    if not content:
        raise InputError(f"{label} is empty (0 bytes). Copy or download it again.")
    try:
        if content.startswith(b"\x93NUMPY"):
            return _raster(label, _decode_npy(source))
        pixels, orientation = _decode_tiff(source) if content[:2] in (b"II", b"MM") else _decode_picture(source)
    except InputError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:  # from a JPEG's header
        limit = min(MAX_PIXELS, Image.MAX_IMAGE_PIXELS or MAX_PIXELS)
        raise InputError(f"{label} is too large. Shrink it to {limit // 10**6} megapixels.") from error
    except Exception as error:  # each decoder has its own exceptions for a broken file
        raise InputError(f"{label} is truncated or damaged ({error}). Copy or save it again.") from error
    return _raster(label, pixels, orientation, content)


def read_file(file: File) -> Encoded:
    try:
        return file if isinstance(file, Encoded) else Encoded(str(file), file.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from error


def turn(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Applies an EXIF orientation to stored pixels."""
    if orientation >= 5:
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _decode_picture(file: Encoded) -> tuple[np.ndarray, int]:
    if file.content[:2] not in _PILLOW_FORMATS:
        raise InputError(f"{file.label} is not in a format that can be read. Save it as {FORMATS}.")
    image = _PILLOW_FORMATS[file.content[:2]](io.BytesIO(file.content))
    _refuse_huge(file.label, image.height, image.width)
    is_16_bit_png = image.format == "PNG" and file.content[24] == 16
    pixels = _opencv_pixels(file) if is_16_bit_png else _pillow_pixels(image)
    orientation = _orientation(image)
    return turn(pixels, orientation), orientation


def _from_pillow(label: str, image: Image.Image) -> Raster:
    try:
        with _LAZY_LOADING:
            image.load()
            orientation = _orientation(image)
    except Exception as error:  # of any kind, as from a file
        raise InputError(f"{label} is damaged, or its file was closed before it was read ({error!r})") from error
    return _raster(label, turn(_pillow_pixels(image), orientation), orientation)


def _orientation(image: Image.Image) -> int:
    # The PNG class's own getexif would decode the pixels a second time.
    return _valid_orientation(Image.Image.getexif(image).get(ExifTags.Base.Orientation))


def _decode_tiff(file: Encoded) -> tuple[np.ndarray, int]:
    """Both libraries apply a TIFF's orientation themselves."""
    stream, tag = io.BytesIO(file.content), ExifTags.Base
    tags = TiffImagePlugin.ImageFileDirectory_v2(stream.read(16 if file.content[2] == _BIG_TIFF else 8))
    stream.seek(tags.next)
    tags.load(stream)
    height, width, channels = tags[tag.ImageLength], tags[tag.ImageWidth], tags.get(tag.SamplesPerPixel, 1)
    _refuse_huge(file.label, height, width)
    bits, number_format = (tags.get(each, [1])[0] for each in (tag.BitsPerSample, tag.SampleFormat))
    # OpenCV scrambles deep channels that are stored as planes, and cuts deep grey with alpha to 8 bits.
    is_interleaved = channels in (3, 4) and tags.get(tag.PlanarConfiguration, 1) == 1
    if bits > 8 and not ((channels == 1 or is_interleaved) and (bits, number_format) in _DEEP_TIFF_NUMBERS):
        raise InputError(f"{file.label} is a kind of {bits}-bit TIFF that cannot be read. Save it as PNG or .npy.")
    if bits > 8 or height * width > (Image.MAX_IMAGE_PIXELS or MAX_PIXELS):
        pixels = _opencv_pixels(file)
    else:
        pixels = _pillow_pixels(TiffImagePlugin.TiffImageFile(io.BytesIO(file.content)))
    return pixels, _valid_orientation(tags.get(tag.Orientation))


def _decode_npy(file: Encoded) -> np.ndarray:
    try:
        return np.load(io.BytesIO(file.content), allow_pickle=False)
    except ValueError as error:
        raise InputError(f"{file.label} is truncated, or is not a plain array of numbers. Save it again.") from error


def _pillow_pixels(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I;16"):
        return np.asarray(image)
    if image.has_transparency_data:
        return np.asarray(image.convert("RGBA"))
    has_blank_palette = image.mode == "P" and not any(image.getpalette() or [])
    if image.mode in ("L", "RGB", "I", "F") or has_blank_palette:
        return np.asarray(image)
    return np.asarray(image.convert("L" if image.mode == "1" else "RGB"))


def _opencv_pixels(file: Encoded) -> np.ndarray:
    """For more than 8 bits a channel, which Pillow cuts to 8 in a file with several channels."""
    pixels = cv2.imdecode(np.frombuffer(file.content, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("its pixels cannot be decoded")
    return pixels[..., [2, 1, 0, 3][: pixels.shape[2]]] if pixels.ndim == 3 and pixels.shape[2] > 2 else pixels


def _valid_orientation(tag: object) -> int:
    return tag if isinstance(tag, int) and 1 <= tag <= 8 else 1


def _refuse_huge(label: str, height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise InputError(
            f"{label} is {width} x {height}, past the limit of {MAX_PIXELS // 10**6} megapixels. Shrink it."
        )


def _raster(label: str, array: np.ndarray, orientation: int = 1, content: bytes = b"") -> Raster:
    if array.ndim == 3 and array.shape[0] == 1 and array.shape[2] > 4:
        array = array[0]
    if array.ndim not in (2, 3) or array.size == 0 or (array.ndim == 3 and array.shape[2] > 4):
        raise InputError(f"{label} has shape {array.shape}. Give [height, width] or [height, width, 1 to 4 channels].")
    if array.dtype.kind not in "buif" and array.dtype.name != "bfloat16":
        raise InputError(f"{label} holds {array.dtype}. Give integers or floats.")
    _refuse_huge(label, *array.shape[:2])
    if np.ma.is_masked(array):
        array = np.ma.filled(array.astype(np.float64), np.nan)
    if array.dtype == bool:
        array = array * np.uint8(255)
    dtype = {"u1": np.uint8, "u2": np.uint16}.get(array.dtype.str[1:], np.float32)
    with np.errstate(over="ignore"):  # what float32 cannot hold becomes infinite, which is a hole
        array = np.atleast_3d(np.asarray(array, dtype))
    channels = array.shape[2]
    pixels = array[..., :3] if channels >= 3 else array[..., 0]
    return Raster(label, pixels, array[..., -1] if channels in (2, 4) else None, orientation, content)
