"""What a run's first variables came from, known by content. The run keeps that, since the files may change or go."""

from typing import Any

from etils import epath
from ml_collections import ConfigDict

from dqpfp_jax.config.building import network_of
from dqpfp_jax.datasets.overlap import refuse_leaks
from dqpfp_jax.datasets.stored import StoredDataset
from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.models.contract import pretrained_modules
from dqpfp_jax.runtime.files import read_json
from dqpfp_jax.runtime.paths import user_path
from dqpfp_jax.training.checkpoints.manager import newest_step
from dqpfp_jax.training.distributed.hosts import say
from dqpfp_jax.training.sources import Sources
from dqpfp_jax.training.workdir import CHECKPOINTS, ORIGIN, RESULTS
from dqpfp_jax.weights.file import progress_of, read_bequest, weights_file
from dqpfp_jax.weights.imagenet import checkpoint_digests
from dqpfp_jax.weights.leakage import trained_on

Origin = dict[str, Any]  # `pretrained`, with each backbone checkpoint's digest, and the keys of `read_bequest`


def find_origin(config: ConfigDict, workdir: epath.Path) -> Origin:
    """Refuses a run that began from other content than its config's files hold now."""
    recorded, network = read_json(workdir / ORIGIN), network_of(config)
    has_begun = (workdir / RESULTS).exists() or newest_step(workdir / CHECKPOINTS) > 0
    origin: Origin = {"pretrained": {}, "ancestry": [], "terms": [], "credit": []}
    if config.initial_weights:
        if has_begun and not weights_file(config.initial_weights).exists():
            return recorded or origin | {"ancestry": [{}]}
        origin |= read_bequest(config.initial_weights)
        if not has_begun and (progress := progress_of(origin["ancestry"][0])):
            say(f"{config.initial_weights} gives {progress}.")
    if (
        pretrained_modules(network)
        and config.pretrained != "none"
        and (config.partial_start or not config.initial_weights)
    ):
        if has_begun and config.pretrained != "hub" and not user_path(config.pretrained).exists():
            return recorded or origin
        origin["pretrained"] = checkpoint_digests(network, config.pretrained)
    if not (has_begun and recorded):
        return origin
    if origin["pretrained"] != recorded.get("pretrained") or not _is_same_start(recorded, origin):
        raise InputError(
            f"{workdir} holds a different run. Choose another {setting('workdir')}.\n"
            f"  It started from other weights than {config.initial_weights or config.pretrained} holds now."
        )
    return recorded


def refuse_inherited_overlap(origin: Origin, sources: Sources) -> None:
    leaks = [
        f"{dataset.name}/{dataset.decoded.stems[place]}"
        for dataset in sources.tests
        if isinstance(dataset, StoredDataset) and origin["ancestry"]
        for place in sorted(trained_on(origin["ancestry"], dataset))
    ]
    refuse_leaks(leaks, "pictures that the initial weights were trained on")


def _is_same_start(recorded: Origin, origin: Origin) -> bool:
    """A run that was still going when its weights were taken has moved on since, and is still the same start."""
    then, now = ((each.get("ancestry") or [{}])[0] for each in (recorded, origin))
    is_same_run = all(then.get(key) == now.get(key) for key in ("config", "datasets", "code"))
    return then.get("weights") == now.get("weights") or (bool(progress_of(then)) and is_same_run)
