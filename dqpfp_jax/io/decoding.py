"""Files and arrays to upright pixels at their own bit depth. Nothing here knows what the pixels mean."""

import contextlib
import io
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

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
from dqpfp_jax.io import exr, heif
from dqpfp_jax.io.limits import MAX_PIXELS, refuse_huge
from dqpfp_jax.io.numpy_files import NPY_SIGNATURE, NPZ_SIGNATURE, read_npy, read_npz
from dqpfp_jax.io.pixels import as_rgb, to_8_bits
from dqpfp_jax.io.profiles import rgb_profile
from dqpfp_jax.runtime.paths import local_path


@runtime_checkable
class Array(Protocol):
    """NumPy's, JAX's or another library's."""

    def __array__(self) -> np.ndarray: ...


Source = str | os.PathLike | Array | Image.Image

FORMATS = "PNG, JPEG, HEIC, BMP, TIFF, WebP, PGM, PFM, EXR, .npy or .npz"

# Chosen by signature, since extensions lie. Image.open would do the same, but under Pillow's own, lower, size limit.
_PILLOW_FORMATS: dict[bytes, Callable[[io.BytesIO], Image.Image]] = {
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"\x89P": PngImagePlugin.PngImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"RI": WebPImagePlugin.WebPImageFile,
    **dict.fromkeys([b"P5", b"P6", b"Pf"], PpmImagePlugin.PpmImageFile),
}
_BIG_TIFF = 43
_MIN_IS_WHITE = 0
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
    profile: bytes = b""  # the ICC profile of the pixels as RGB; empty if there is none

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    def colours(self) -> np.ndarray:
        """[H, W, 3] in 8 bits."""
        return as_rgb(to_8_bits(self.pixels, self.label))


def decode(source: Source | Encoded | Raster, role: str) -> Raster:
    """Reads a file, an array or a Pillow image. `role` names the last two in messages."""
    if isinstance(source, Raster):
        return source
    if isinstance(source, str | os.PathLike):
        source = read_file(local_path(source))
    if isinstance(source, Image.Image):
        return _from_pillow(f"the {role} image", source)
    if isinstance(source, Array):
        return _raster(f"the {role} array", _to_numpy(f"the {role} array", source))
    if not isinstance(source, Encoded):
        raise InputError(f"the {role} must be a path, an array or a Pillow image, not {type(source).__name__}")
    label, content = source
    if not content:
        raise InputError(f"{label} is empty (0 bytes). Copy or download it again.")
    with _explaining_damage(label):
        if content.startswith(NPY_SIGNATURE):
            return _raster(label, read_npy(label, io.BytesIO(content)))
        if content.startswith(NPZ_SIGNATURE):
            return _raster(label, read_npz(label, content, role))
        if content.startswith(exr.SIGNATURE):
            if role == "picture":
                raise InputError(f"{label} is an EXR, which is read only as depth. Save the picture as PNG or JPEG.")
            return _raster(label, exr.read_exr(label, content))
        if heif.is_heif(content):
            photo = heif.read_photo(label, content)
            return _raster(label, photo.pixels, photo.orientation, content, rgb_profile(photo.profile))
        return _decode_tiff(source) if content[:2] in (b"II", b"MM") else _decode_picture(source)


def embedded_depth(picture: Raster) -> tuple[Raster, str] | None:
    """The depth inside a picture's file, and whether near is low or high in it."""
    label = f"the depth inside {picture.label}"
    with _explaining_damage(label):
        found = heif.read_depth(label, picture.content) if heif.is_heif(picture.content) else None
    return (_raster(label, found[0], content=picture.content), found[1]) if found else None


@contextlib.contextmanager
def _explaining_damage(label: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:  # from a JPEG's header
        limit = min(MAX_PIXELS, Image.MAX_IMAGE_PIXELS or MAX_PIXELS)
        raise InputError(f"{label} is too large. Shrink it to {limit // 10**6} megapixels.") from error
    except Exception as error:  # each decoder has its own exceptions for a broken file
        raise InputError(f"{label} is truncated or damaged ({str(error).strip()}). Copy or save it again.") from error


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


def _to_numpy(label: str, array: Any) -> np.ndarray:
    try:
        if hasattr(array, "detach"):  # PyTorch's, which may have a gradient, be on a GPU, or be of a type NumPy lacks
            array = array.detach().cpu()
            array = array.float() if array.is_floating_point() else array
        return np.asanyarray(array)
    except Exception as error:  # each library has its own exceptions
        raise InputError(f"{label} cannot be copied to NumPy ({error}). Give a dense array of numbers.") from error


def _decode_picture(file: Encoded) -> Raster:
    if file.content[:2] not in _PILLOW_FORMATS:
        raise InputError(f"{file.label} is not in a format that can be read. Save it as {FORMATS}.")
    image = _PILLOW_FORMATS[file.content[:2]](io.BytesIO(file.content))
    refuse_huge(file.label, image.height, image.width)
    if image.format == "PNG" and file.content[24] == 16:
        pixels = _opencv_pixels(file)
        if _has_late_chunks(file.content):
            image.load()  # Pillow reaches them only through the pixels
    elif image.format == "PPM" and image.mode == "RGB" and (white := _ppm_white(image)) > 255:
        pixels = np.rint(_opencv_pixels(file).clip(0, white) * np.float32(65535 / white)).astype(np.uint16)
    else:
        pixels = _pillow_pixels(image)
    orientation = _orientation(image)
    return _raster(file.label, turn(pixels, orientation), orientation, file.content, _profile(image))


def _has_late_chunks(png: bytes) -> bool:
    """Whether anything, such as EXIF, lies between the pixels and the end."""
    place, previous = 8, b""
    while (name := png[place + 4 : place + 8]) not in (b"IEND", b""):
        place, previous = place + 12 + int.from_bytes(png[place : place + 4]), name
    return previous != b"IDAT"


def _ppm_white(image: Any) -> int:
    decoder, _, _, arguments = image.tile[0]
    return 255 if decoder == "raw" else int(arguments[-1])


def _profile(image: Image.Image) -> bytes:
    return b"" if image.mode in ("CMYK", "LAB") else rgb_profile(image.info.get("icc_profile"))


def _from_pillow(label: str, image: Image.Image) -> Raster:
    try:
        with _LAZY_LOADING:
            image.load()
            orientation = _orientation(image)
    except Exception as error:  # of any kind, as from a file
        raise InputError(f"{label} is damaged, or its file was closed before it was read ({error!r})") from error
    pixels = _pillow_pixels(image)
    photometric = getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation)
    if photometric == _MIN_IS_WHITE and image.mode.startswith("I;16"):  # Pillow obeys the tag only up to 8 bits
        pixels = ~pixels
    return _raster(label, turn(pixels, orientation), orientation, profile=_profile(image))


def _orientation(image: Image.Image) -> int:
    # The PNG class's own getexif would decode the pixels a second time.
    return _valid_orientation(Image.Image.getexif(image).get(ExifTags.Base.Orientation))


def _decode_tiff(file: Encoded) -> Raster:
    """Both libraries apply a TIFF's orientation themselves."""
    stream, tag = io.BytesIO(file.content), ExifTags.Base
    tags = TiffImagePlugin.ImageFileDirectory_v2(stream.read(16 if file.content[2] == _BIG_TIFF else 8))
    stream.seek(tags.next)
    tags.load(stream)
    height, width, channels = tags[tag.ImageLength], tags[tag.ImageWidth], tags.get(tag.SamplesPerPixel, 1)
    refuse_huge(file.label, height, width)
    bits, number_format = (tags.get(each, [1])[0] for each in (tag.BitsPerSample, tag.SampleFormat))
    # OpenCV scrambles deep channels that are stored as planes, and cuts deep grey with alpha to 8 bits.
    is_interleaved = channels in (3, 4) and tags.get(tag.PlanarConfiguration, 1) == 1
    is_negative = bits > 8 and tags.get(tag.PhotometricInterpretation) == _MIN_IS_WHITE  # OpenCV obeys it up to 8 bits
    numbers = {(16, 1)} if is_negative else _DEEP_TIFF_NUMBERS  # no other type has a black to count back from
    if bits > 8 and not ((channels == 1 or is_interleaved) and (bits, number_format) in numbers):
        raise InputError(f"{file.label} is a kind of {bits}-bit TIFF that cannot be read. Save it as PNG or .npy.")
    if bits > 8 or height * width > (Image.MAX_IMAGE_PIXELS or MAX_PIXELS):
        pixels = _opencv_pixels(file)
    else:
        pixels = _pillow_pixels(TiffImagePlugin.TiffImageFile(io.BytesIO(file.content)))
    orientation, profile = _valid_orientation(tags.get(tag.Orientation)), rgb_profile(tags.get(tag.InterColorProfile))
    return _raster(file.label, ~pixels if is_negative else pixels, orientation, file.content, profile)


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


def _raster(label: str, array: np.ndarray, orientation: int = 1, content: bytes = b"", profile: bytes = b"") -> Raster:
    if array.ndim == 3 and array.shape[0] == 1 and array.shape[2] > 4:
        array = array[0]
    if array.ndim not in (2, 3) or array.size == 0 or (array.ndim == 3 and array.shape[2] > 4):
        raise InputError(f"{label} has shape {array.shape}. Give [height, width] or [height, width, 1 to 4 channels].")
    if array.dtype.kind not in "buif" and array.dtype.name != "bfloat16":
        raise InputError(f"{label} holds {array.dtype}. Give integers or floats.")
    refuse_huge(label, *array.shape[:2])
    if np.ma.is_masked(array):
        array = np.ma.filled(array.astype(np.float64), np.nan)
    if array.dtype == bool:
        array = array * np.uint8(255)
    dtype = {"u1": np.uint8, "u2": np.uint16}.get(array.dtype.str[1:], np.float32)
    if dtype is np.float32 and array.dtype.kind in "iu" and array.min() >= 0 and 255 < array.max() <= 65535:
        dtype = np.uint16  # as Pillow gives a 16-bit PGM
    with np.errstate(over="ignore"):  # what float32 cannot hold becomes infinite, which is a hole
        array = np.atleast_3d(np.asarray(array, dtype))
    channels = array.shape[2]
    pixels = array[..., :3] if channels >= 3 else array[..., 0]
    return Raster(label, pixels, array[..., -1] if channels in (2, 4) else None, orientation, content, profile)
