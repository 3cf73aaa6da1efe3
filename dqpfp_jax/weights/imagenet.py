"""Pretrained weights for the backbones, from timm's checkpoints."""

from collections.abc import Mapping

import huggingface_hub
from flax.traverse_util import flatten_dict, unflatten_dict

from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.models.backbones import Checkpoint
from dqpfp_jax.models.networks import Network, Variables
from dqpfp_jax.runtime.files import sha256
from dqpfp_jax.runtime.paths import user_path
from dqpfp_jax.weights.archive import parse_safetensors
from dqpfp_jax.weights.matching import require_match
from dqpfp_jax.weights.torch_layout import from_torch_layout, torch_key, torch_name

LONGEST_WAIT_SECONDS = 86_400


class Unreachable(InputError):
    """The hub did not give a checkpoint."""

    def __init__(self, repository: str, reason: str) -> None:
        super().__init__(
            f"cannot get the pretrained weights ({reason}). Download model.safetensors from"
            f" https://huggingface.co/{repository} and pass {setting('config.pretrained', 'FILE')}, or train from"
            f" scratch with {setting('config.pretrained', 'none')}."
        )
        self.repository, self.reason = repository, reason


def checkpoints_of(network: Network) -> dict[str, Checkpoint]:
    """By the path of the module that each fills. A user's network may lack `pretrained`, or mean a flag by it."""
    pretrained = getattr(network, "pretrained", {})
    if not isinstance(pretrained, Mapping):
        return {}
    if not all(isinstance(each, Checkpoint) for each in pretrained.values()):
        raise InputError(f"{type(network).__name__}.pretrained must map the paths of modules to Checkpoints.")
    return dict(pretrained)


def with_imagenet_backbones(network: Network, variables: Variables, source: str = "hub") -> Variables:
    """Replaces the pretrained variables, of which it reads only the shapes and dtypes.

    `source` is `hub`, or a copy of the hub's safetensors file.
    """
    flat = flatten_dict(variables)
    for prefix, checkpoint in checkpoints_of(network).items():
        owner, paths = prefix.split("/"), {}
        for path in flat:
            _collection, *module, leaf = path
            if module[: len(owner)] == owner:
                inner = module[len(owner) :]
                paths[torch_key(checkpoint.names.get("/".join(inner), torch_name(inner)), leaf)] = path
        if not paths:
            raise InputError(f"{type(network).__name__} has no module {prefix} for {checkpoint.repository} to fill.")
        file, content = _read(checkpoint, source)
        # What is left over, such as a classifier, is not part of a backbone.
        arrays = {
            key: from_torch_layout(array, paths[key][-1])
            for key, array in parse_safetensors(content, file)[0].items()
            if key in paths
        }
        require_match(
            arrays, {key: flat[path] for key, path in paths.items()}, f"{file} is not {checkpoint.repository}"
        )
        flat |= {path: arrays[key].astype(flat[path].dtype) for key, path in paths.items()}
    return unflatten_dict(flat)


def checkpoint_digests(network: Network, source: str) -> dict[str, str]:
    """The SHA-256 of each file that `with_imagenet_backbones` reads, by the repository that it stands for."""
    checkpoints = {each.repository: each for each in checkpoints_of(network).values()}.values()
    return {each.repository: each.digest if source == "hub" else sha256(_read(each, source)[1]) for each in checkpoints}


def _read(checkpoint: Checkpoint, source: str) -> tuple[str, bytes]:
    file = user_path(_download(checkpoint.repository) if source == "hub" else source)
    if not file.exists() or file.is_dir():
        raise InputError(f"{file} does not exist, or is not a file")
    content = file.read_bytes()
    if source == "hub" and sha256(content) != checkpoint.digest:
        raise InputError(
            f"{file} is not the checkpoint of {checkpoint.repository} that this version was tested with. Delete it to"
            f" download it again, or use it anyway by naming it in {setting('config.pretrained')}."
        )
    return str(file), content


def _download(repository: str) -> str:
    # A cached copy is taken without asking the hub, so that a run starts at once with no network.
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, "model.safetensors"), str):
        return cached
    # HF_HUB_ETAG_TIMEOUT may be set to years, to mean no limit. The hub's HTTP client overflows past 24 days.
    hub_settings = huggingface_hub.constants
    hub_settings.HF_HUB_ETAG_TIMEOUT = min(hub_settings.HF_HUB_ETAG_TIMEOUT, LONGEST_WAIT_SECONDS)
    try:
        return huggingface_hub.hf_hub_download(repository, "model.safetensors")
    except Exception as error:  # the hub's client passes on the errors of whichever HTTP library it uses
        raise Unreachable(repository, type(error).__name__) from error
