"""From a config to the network and the losses that it names, and to the JSON that records it."""

import dataclasses
import json
from typing import Any

from ml_collections import ConfigDict

from dqpfp_jax import recipes
from dqpfp_jax.errors import InputError
from dqpfp_jax.losses import LOSSES, Loss
from dqpfp_jax.models.networks import (
    NETWORKS,
    Network,
    build_network,
    default_fields,
    network_class,
    network_name,
    recorded_fields,
)
from dqpfp_jax.runtime.importing import import_object, name_of


def network_of(config: ConfigDict) -> Network:
    kind = network_class(config.network)
    fields = model_fields(config, kind)
    if isinstance(backbone := fields.get("backbone"), str) and ":" in backbone:
        fields["backbone"] = import_object(backbone)
    required = [name for name, default in default_fields(kind).items() if default is dataclasses.MISSING]
    if unset := [name for name in required if fields.get(name) is None]:
        raise InputError(f"{kind.__name__} has no default for {unset[0]}, so config.model.{unset[0]} must be set")
    return build_network(kind, fields)


def model_fields(config: ConfigDict, kind: type[Network]) -> dict[str, Any]:
    """`config.model`, without what a user's class has only inherited from the recipe that it was put into."""
    fields, known, is_built_in = config.model.to_dict(), default_fields(kind), kind in NETWORKS.values()
    if not is_built_in and any(isinstance(config.model.get_ref(name), recipes.BuiltInField) for name in fields):
        inherited = next((each for each in map(default_fields, NETWORKS.values()) if each.keys() <= fields.keys()), {})
        fields = {name: value for name, value in fields.items() if inherited.get(name, ...) != value}
    if foreign := sorted(fields.keys() - known.keys()):
        advice = "Start from its own recipe." if is_built_in else f"Its fields are: {', '.join(known) or 'none'}."
        raise InputError(f"{kind.__name__} has no field {', '.join(foreign)}, which config.model sets. {advice}")
    return fields


def loss_of(given: Any) -> Loss:
    """From a built-in name, `module:function`, or the function."""
    loss = (import_object(given) if ":" in given else LOSSES.get(given)) if isinstance(given, str) else given
    if not callable(loss):
        raise InputError(f"a loss must be one of {', '.join(LOSSES)}, or module:function, not {given!r}")
    return loss


def as_record(config: ConfigDict) -> dict[str, Any]:
    """The same for the same run, whether classes and functions were given themselves, by module or by file."""
    network, record = network_of(config), config.to_dict()
    record |= {"network": network_name(type(network)), "model": recorded_fields(network)}
    for field in recipes.LOSS_FIELDS:
        loss = loss_of(config[field])
        record[field] = loss.__name__ if loss in LOSSES.values() else name_of(loss)
    try:
        return json.loads(json.dumps(record))
    except TypeError as error:
        raise InputError(f"the config cannot be recorded: {error}") from error
