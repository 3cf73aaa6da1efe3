"""A phone's HEIC: the picture, and the depth that a portrait holds. libheif turns each as the file says."""

import io
from typing import Any, NamedTuple

import numpy as np

from dqpfp_jax.io.limits import refuse_huge

_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_UNIFORM_Z = 2  # H.265's depth_representation_type. The other three are kinds of disparity.


class Photo(NamedTuple):
    pixels: np.ndarray
    orientation: int  # the EXIF tag, which in this format only records a turn that is already made
    profile: bytes | None


def is_heif(content: bytes) -> bool:
    return content[4:8] == b"ftyp" and content[8:12] in _BRANDS


def read_photo(label: str, content: bytes) -> Photo:
    import pillow_heif  # Most runs meet no HEIC, and need not wait for its codecs to load.

    photo = pillow_heif.open_heif(io.BytesIO(content))
    return Photo(_pixels(label, photo), pillow_heif.set_orientation(photo.info) or 1, photo.info.get("icc_profile"))


def read_depth(label: str, content: bytes) -> tuple[np.ndarray, str] | None:
    """The depth's levels, and whether near is low or high in them."""
    import pillow_heif

    photo = pillow_heif.open_heif(io.BytesIO(content))
    for depth in photo.info["depth_images"]:
        is_distance = depth.info["metadata"].get("representation_type") == _UNIFORM_Z
        return _pixels(label, depth), "low" if is_distance else "high"
    return None


def _pixels(label: str, image: Any) -> np.ndarray:
    refuse_huge(label, *image.size[::-1])
    return np.asarray(image)[:, : image.size[0]]  # without the rows' padding
