"""Named arrays and their description, as a safetensors file that checks itself. Weights and checkpoints are such."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from etils import epath

from dqpfp_jax.errors import InputError

METADATA_KEY = "dqpfp_jax"  # one key, since safetensors writes several in a random order

Arrays = dict[str, np.ndarray]


class Damaged(InputError):
    """The file was read to its end, and is not what was written."""


def checksum_of(arrays: Mapping[str, np.ndarray], description: Mapping[str, Any]) -> str:
    """SHA-256 of the description and of each array's name, type, shape and values."""
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
        digest.update(np.ravel(array).view(np.uint8).data)
    return digest.hexdigest()


def pack(arrays: Mapping[str, np.ndarray], description: Mapping[str, Any]) -> bytes:
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    description = json.loads(json.dumps(description))  # as it will be read
    checked = {**description, "checksum": checksum_of(arrays, description)}
    return safetensors.numpy.save(arrays, {METADATA_KEY: json.dumps(checked)})


def unpack(file: epath.Path, *, newest_version: int) -> tuple[Arrays, dict[str, Any]]:
    """The arrays and the description. Only format version 1 has no checksum."""
    arrays, metadata = parse_safetensors(file.read_bytes(), str(file))
    if METADATA_KEY not in metadata:
        raise Damaged(f"{file} was not written by dqpfp-jax. Give the weights.safetensors of a training run.")
    try:
        description = json.loads(metadata[METADATA_KEY])
        is_newer = description["format_version"] > newest_version
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise Damaged(f"{file} is damaged: its description cannot be read") from error
    if is_newer:
        raise InputError(f"{file} has format version {description['format_version']}. Upgrade dqpfp-jax to read it.")
    checksum = description.pop("checksum", None)
    if (checksum or description["format_version"] > 1) and checksum != checksum_of(arrays, description):
        raise Damaged(f"{file} is damaged or was edited: its checksum is wrong. Copy or download it again.")
    return arrays, description


def parse_safetensors(content: bytes, label: str) -> tuple[Arrays, dict[str, str]]:
    """A file's arrays and metadata. It goes through bytes because `safe_open` cannot read from a bucket."""
    try:
        arrays = safetensors.numpy.load(content)
    except safetensors.SafetensorError as error:
        raise Damaged(f"{label} is not a whole safetensors file: {error}") from error
    except KeyError as error:
        raise Damaged(f"{label} holds arrays of the type {error}, which cannot be read") from error
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return arrays, header.get("__metadata__") or {}
