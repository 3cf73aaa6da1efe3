"""NumPy's `.npy` and `.npz`. Nothing is ever unpickled."""

import io
import math
import zipfile
from typing import IO

import numpy as np
from numpy.lib import format as npy

from dqpfp_jax.errors import InputError
from dqpfp_jax.io.limits import MAX_PIXELS

NPY_SIGNATURE, NPZ_SIGNATURE = b"\x93NUMPY", b"PK\x03\x04"


def read_npy(label: str, stream: IO[bytes]) -> np.ndarray:
    try:
        is_first_version = npy.read_magic(stream) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(stream)
        # A small archive can unpack to any size, so the header is judged first.
        if math.prod(sorted(shape)[-2:]) <= MAX_PIXELS and math.prod(shape) * dtype.itemsize <= 16 * MAX_PIXELS:
            stream.seek(0)
            return npy.read_array(stream, allow_pickle=False)
    except ValueError as error:
        raise InputError(f"{label} is truncated, or is not a plain array of numbers. Save it again.") from error
    raise InputError(f"{label} has shape {shape}, over the limit of {MAX_PIXELS // 10**6} megapixels. Shrink it.")


def read_npz(label: str, content: bytes, role: str) -> np.ndarray:
    """The only array, or else the one that is called `depth`, unless it is a picture that is wanted."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name.removesuffix(".npy"): name for name in archive.namelist()}
        named = [name for name in members if name.casefold() == "depth" and role != "picture"]
        if len(chosen := named or list(members)) != 1:
            raise InputError(f"{label} holds {', '.join(list(members)[:8])}. Save one array, or call one depth.")
        with archive.open(members[chosen[0]]) as stream:
            return read_npy(label, stream)
