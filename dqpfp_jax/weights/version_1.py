"""Opens weights files of format version 1, which have no checksum, ancestry, terms or credit."""

from collections.abc import Mapping
from typing import Any

from dqpfp_jax.weights.archive import Arrays, Damaged
from dqpfp_jax.weights.terms import terms_of

REPOSITORIES = {"DQPFPNet": "timm/mobilenetv2_100.ra_in1k", "CFDNet": "timm/resnet50.tv_in1k"}
# The training of the starter weights that were shipped in that format.
STARTER_TRAINING = {
    "datasets": [{"name": "ECSSD", "count": 1000, "simulated_depth": True, "fingerprint": "d3b2b16a9d762ea5"}],
    "pretrained": {REPOSITORIES["DQPFPNet"]: None},
}


def upgraded(description: Mapping[str, Any]) -> dict[str, Any]:
    """Adds what follows from the recorded config. An ancestor that is known only by its file's name is empty."""
    training = dict(description["training"])
    config, ancestry = training.get("config", {}), []
    if start := config.get("initial_weights"):
        ancestry.append(STARTER_TRAINING if start in ("starter", "starter.safetensors") else {})
    elif config.get("pretrained", "none") != "none" and (repository := REPOSITORIES.get(description["network"])):
        training["pretrained"] = {repository: None}
    terms, credit = terms_of([training, *ancestry])
    return {**description, "training": training, "ancestry": ancestry, "terms": terms, "credit": credit}


def refuse_blanks(arrays: Arrays, label: str) -> None:
    """A download that breaks off leaves zeros, and training never makes a kernel of nothing else."""
    if blank := [name for name, array in arrays.items() if array.ndim > 1 and not array.any()]:
        raise Damaged(f"{label} is damaged: {min(blank)} is all zeros. Copy or download it again.")
