"""The papers' recipes and ablations, and the shipped weights' recipes. The files in `configs/` only name them."""

import dataclasses
import difflib
from collections.abc import Iterable
from typing import Any

from ml_collections import ConfigDict, FieldReference

from dqpfp_jax.errors import InputError
from dqpfp_jax.models.networks import NETWORKS, default_fields, is_json, network_class
from dqpfp_jax.synthetic.compositions import COMPOSITIONS
from dqpfp_jax.synthetic.degradations import DEGRADATIONS
from dqpfp_jax.synthetic.remixes import REMIXES

# These fields change how a run is carried out, and not what it learns.
INCIDENTAL = {
    "log_every",
    "checkpoint_seconds",
    "remat",
    "ops",
    "profile_steps",
    "steps_per_dispatch",
    "data.keep_on",
    "data.workers",
}
LOSS_FIELDS = ("loss", "side_loss")


class BuiltInField(FieldReference):
    """A field of one of the papers' networks. A class that replaces the network does not take its default."""


def dqpfp() -> ConfigDict:
    """Returns the config of DQPFPNet's paper."""
    config = ConfigDict(
        {
            "recipe": "dqpfp",
            "pretrained": "hub",
            "initial_weights": "",
            "partial_start": False,
            "loss": _any_type("ppai"),
            "side_loss": _any_type("bce"),
            "side_weight": 1.0,
            "gate_weight": 0.0,
            "image_size": 256,
            "batch_size": 10,
            "epochs": 300,
            "seed": 0,
            "augment": True,
            "compose": dict.fromkeys(COMPOSITIONS, 0.0),
            "remix": dict.fromkeys(REMIXES, 0.0),
            "degrade": dict.fromkeys(DEGRADATIONS, 0.0),
            "degrade_severely": 0.0,
            "optimiser": {
                "learning_rate": 1e-4,
                "warmup_steps": 0,
                "cosine": False,
                "decay_power": 0.9,
                "decay_factor": 1.0,
                "decay_epochs": 1,
                "clip": 0.5,
                "backbone_factor": 1.0,
                "weight_decay": 0.0,
                "average": 0.0,
            },
            "validation": {"every_epochs": 1.0, "score": "mae", "patience": 0},
            "data": {
                "train": "",
                "validation": "",
                "test": "",
                "rooms": "",
                "near": "auto",
                "zero": "auto",
                "aspect": "match",
                "allow_overlap": False,
                "simulate_depth": False,
                "holdout": 0.0,
                "keep_on": "auto",
                "scenes_per_epoch": 20,
                "test_scenes": 200,
                "workers": 0,
            },
            "dtype": "float32",
            "precision": "default",
            "accumulation": 1,
            "sync_batch_norm": True,
            "remat": False,
            "ops": "auto",
            "steps_per_dispatch": 1,
            "log_every": 10,
            "checkpoint_seconds": 120.0,
            "profile_steps": "",
        }
    )
    return with_network(config, "DQPFPNet")


def with_network(config: ConfigDict, network: str | type, **fields: Any) -> ConfigDict:
    """Sets the config's network, and returns the same config. `fields` go into `config.model`."""
    kind = network_class(network)
    field = BuiltInField if kind in NETWORKS.values() else FieldReference
    defaults = {
        name: None if default is dataclasses.MISSING else default
        for name, default in default_fields(kind).items()
        if default is dataclasses.MISSING or is_json(default)
    }
    with config.unlocked():
        for name in {"network", "model"}.intersection(config):
            del config[name]
        config.network = _any_type(network)
        config.model = {name: field(value, field_type=object) for name, value in (defaults | fields).items()}
    return config.lock()


def _any_type(value: Any) -> FieldReference:
    """A plain field would refuse a class or a function in the place of its name."""
    return FieldReference(value, field_type=object)


def cfd() -> ConfigDict:
    """Returns the config of CFDNet's paper."""
    changes = {
        "recipe": "cfd",
        "loss": "bce_iou",
        "side_loss": "bce_iou",
        "image_size": 352,
        "epochs": 126,
        "augment": False,
        "optimiser.decay_power": 0.0,
        "optimiser.decay_factor": 0.9,
        "optimiser.decay_epochs": 2,
        "optimiser.clip": 0.0,
        "data.holdout": 0.05,
        "remat": True,
    }
    return override(with_network(dqpfp(), "CFDNet"), changes)


def starter() -> ConfigDict:
    """Returns the config behind the starter weights, which learn from images and masks without real depth."""
    changes = {
        "recipe": "starter",
        "epochs": 32,
        "side_weight": 0.3,
        "gate_weight": 0.3,
        "optimiser.learning_rate": 8e-3,
        "optimiser.backbone_factor": 0.08,
        "optimiser.warmup_steps": 100,
        "optimiser.weight_decay": 0.02,
        "optimiser.average": 0.995,
        "data.simulate_depth": True,
        "compose.room": 0.25,
        "compose.table": 0.06,
        "compose.empty": 0.03,
        "remix.zoom": 0.6,
        "remix.transplant": 0.2,
        "remix.distractors": 0.65,
        "remix.camouflage": 0.05,
        "remix.sensor": 0.25,
        "degrade.misalignment": 0.2,
        "degrade.blur": 0.25,
        "degrade.holes": 0.15,
        "degrade.noise": 0.25,
        "degrade.other_scene": 0.12,
        "degrade.inversion": 0.5,
        "degrade.none": 0.3,
        "degrade_severely": 0.15,
    }
    return override(dqpfp(), changes)


def large() -> ConfigDict:
    """Returns the config behind the large weights: the starter's, with a frozen DINOv2 and larger images."""
    changes = {
        "recipe": "large",
        "image_size": 448,
        "epochs": 12,
        "model.backbone": "dinov2_small",
        "model.freeze_backbone": True,
        "model.transformer_decoder": True,
        "model.activation": "relu",
        "optimiser.learning_rate": 2e-3,
        "optimiser.backbone_factor": 1.0,
        "optimiser.weight_decay": 0.05,
        "degrade.none": 0.2,
    }
    return override(starter(), changes)


PAPERS = {"dqpfp": dqpfp, "cfd": cfd}
RECIPES = {**PAPERS, "starter": starter, "large": large}

# Name: the paper's recipe, and what changes in it.
ABLATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    # DQPFPNet, Table 2
    "no_dqpw": ("dqpfp", {"model.dqpw": False}),
    "no_dpea": ("dqpfp", {"model.dpea": False}),
    "no_dqpfp": ("dqpfp", {"model.dqpw": False, "model.dpea": False}),
    "no_ddm": ("dqpfp", {"model.ddm": False}),
    # Table 3, whose last rung is the full model
    "baseline": ("dqpfp", {"model.ddm": False, "model.activation": "relu", "loss": "bce"}),
    "baseline_ddm": ("dqpfp", {"model.activation": "relu", "loss": "bce"}),
    "baseline_ddm_rrelu": ("dqpfp", {"loss": "bce"}),
    # Table 4
    "one_gate": ("dqpfp", {"model.gate_per_level": False}),
    # Table 5
    **{f"loss_{loss}": ("dqpfp", {"loss": loss}) for loss in ("bce", "mse", "hinge")},
    # Table 6
    **{f"activation_{name}": ("dqpfp", {"model.activation": name}) for name in ("relu", "sigmoid", "tanh", "elu")},
    # Table 7
    "single_stage": ("dqpfp", {"model.dual_stage": False}),
    # CFDNet, sections 4.6 to 4.9
    "no_cfd": ("cfd", {"model.cfd": False}),
    "no_ddg": ("cfd", {"model.ddg": False}),
    "no_cac": ("cfd", {"model.cac": False}),
    "no_rgb_decoder": ("cfd", {"model.rgb_decoder": False}),
    "no_depth_decoder": ("cfd", {"model.depth_decoder": False}),
    "no_side_decoders": ("cfd", {"model.rgb_decoder": False, "model.depth_decoder": False}),
}
NAMES = (*RECIPES, *ABLATIONS)


def recipe(name: str) -> ConfigDict:
    """Returns the config of a recipe or an ablation, such as "dqpfp", "cfd" or "no_dqpw"."""
    if name in RECIPES:
        return RECIPES[name]()
    if name not in ABLATIONS:
        raise InputError(f"there is no recipe or ablation {name!r}. {suggest(name, NAMES)}")
    paper, changes = ABLATIONS[name]
    return override(PAPERS[paper](), {"recipe": name, **changes})


def fields(config: ConfigDict) -> dict[str, Any]:
    """Every value by its dotted name."""
    flat: dict[str, Any] = {}
    for name, value in config.items():
        is_group = isinstance(value, ConfigDict)
        flat |= {f"{name}.{inner}": leaf for inner, leaf in fields(value).items()} if is_group else {name: value}
    return flat


def override(config: ConfigDict, changes: dict[str, Any]) -> ConfigDict:
    """Sets fields by their dotted names, as in `{"optimiser.clip": 0.0}`, and returns the same config."""
    for name in changes:
        require_field(config, name)
    config.update_from_flattened_dict(changes)
    return config


def require_field(config: ConfigDict, name: str) -> None:
    if name not in (known := fields(config)):
        raise InputError(f"the config has no field {name!r}. {suggest(name, known)}")


def suggest(name: str, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(name, known, 5) or [each for each in known if name and name in each]
    return f"Close ones: {', '.join(close)}." if close else f"Choose from {', '.join(known)}."
