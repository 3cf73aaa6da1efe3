"""State dicts on disk, in the wrappings that training scripts give them."""

import io
import re
import warnings
from collections.abc import Iterable
from typing import Any

import safetensors.torch
import torch
from etils import epath
from torch import Tensor, nn

from dqpfp_jax.errors import InputError
from dqpfp_jax.weights.archive import METADATA_KEY

WRAPPERS = ("state_dict", "model_state_dict", "model")
# DataParallel and Lightning put their own name first, and `torch.compile` marks whichever module it was given.
ADDED_TO_KEYS = re.compile(r"^(?:(?:module|model|_orig_mod)\.)+|_orig_mod\.")


def encode_state_dict(module: nn.Module, description: dict[str, Any]) -> bytes:
    """The description goes where PyTorch keeps its modules' versions, so that a strict load sees no extra key."""
    state, buffer = module.state_dict(), io.BytesIO()
    state._metadata[METADATA_KEY] = description  # type: ignore[attr-defined]
    torch.save(state, buffer)
    return buffer.getvalue()


def read_state_dict(file: epath.Path) -> tuple[dict[str, Tensor], dict[str, Any] | None]:
    """The tensors, and an export's description. Only tensors and plain containers are read, so no code can run."""
    if not file.exists() or file.is_dir():
        raise InputError(f"{file} is not a file")
    content = file.read_bytes()
    saved: Any
    try:
        if file.suffix == ".safetensors":
            saved = safetensors.torch.load(content)
        else:
            with warnings.catch_warnings(action="ignore"):  # about the pickle protocol of a file that then fails
                saved = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged file raises whatever the byte at fault leads to
        raise InputError(
            f"{file} is damaged, or holds objects other than tensors, which are never loaded."
            " Save it with torch.save(model.state_dict(), FILE)."
        ) from error
    if isinstance(saved, dict):
        saved = next((saved[key] for key in WRAPPERS if isinstance(saved.get(key), dict)), saved)
    if not isinstance(saved, dict) or not all(isinstance(value, Tensor) for value in saved.values()):
        raise InputError(f"{file} holds no state dict, by itself or under {', '.join(map(repr, WRAPPERS))}")
    state = {ADDED_TO_KEYS.sub("", str(key)): tensor for key, tensor in saved.items()}
    if len(state) < len(saved):
        raise InputError(f"{file} holds more than one copy of the network, under different prefixes")
    return state, getattr(saved, "_metadata", {}).get(METADATA_KEY)


def with_prefixes_of(keys: Iterable[str], state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Undoes `read_state_dict`'s stripping for a twin that itself has a part called `model` or `module`."""
    own = {ADDED_TO_KEYS.sub("", key): key for key in keys}
    return {own.get(key, key): tensor for key, tensor in state.items()}
