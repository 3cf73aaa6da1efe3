"""OpenEXR, in which renderers and some scanning apps save depth."""

import io

import numpy as np

from dqpfp_jax.errors import InputError
from dqpfp_jax.io.limits import MAX_PIXELS, refuse_huge

SIGNATURE = b"v/1\x01"


def read_exr(label: str, content: bytes) -> np.ndarray:
    """The depth channel of a render, or else the only channel, or else R, G and B."""
    import OpenEXR  # Most runs meet no EXR.

    headers = [part.header for part in OpenEXR.File(io.BytesIO(content), header_only=True).parts]
    sizes = [(header["dataWindow"][1] - header["dataWindow"][0].astype(int) + 1).tolist() for header in headers]
    for width, height in sizes:
        refuse_huge(label, height, width)
    # Every channel is decoded, whichever is wanted.
    if sum(w * h * len(header["channels"]) for header, (w, h) in zip(headers, sizes, strict=True)) > 4 * MAX_PIXELS:
        raise InputError(f"{label} has too many channels for its size. Save the depth alone.")
    if any(not np.array_equal(header["dataWindow"], header["displayWindow"]) for header in headers):
        raise InputError(f"{label} is cropped: its data window is not its display window. Save the whole frame.")
    parts = OpenEXR.File(io.BytesIO(content), separate_channels=True).parts
    if len(parts) < len(headers):
        raise ValueError("its pixels cannot be decoded")
    channels = {name: channel.pixels for part in parts for name, channel in part.channels.items()}
    return np.dstack([channels[name] for name in _wanted(label, list(channels))])


def _wanted(label: str, names: list[str]) -> list[str]:
    in_depth_layer = [name for name in names if "depth" in name.casefold()]
    opaque = [name for name in in_depth_layer or names if name.rpartition(".")[2] != "A"]
    for candidates in ([name for name in opaque if name == "Z"], opaque):
        if len(candidates) == 1:
            return candidates
    colours = sorted(opaque, reverse=True)
    if [name.rpartition(".")[2] for name in colours] != ["R", "G", "B"]:
        raise InputError(f"{label} has the channels {', '.join(names)}. Save the depth alone, or name it Z.")
    return colours
