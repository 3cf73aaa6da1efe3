"""Networks by name, and their fields as the JSON that configs and weights files keep."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from flax import linen as nn
from flax.core import FrozenDict

from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.models.cfdnet import CFDNet
from dqpfp_jax.models.contract import Network, Variables, random_variables, variable_shapes
from dqpfp_jax.models.dqpfpnet import DQPFPNet
from dqpfp_jax.runtime.importing import brief_errors, import_object, name_of

__all__ = ["Network", "Variables", "random_variables", "variable_shapes"]

LARGEST_IMAGE_SIZE = 2048
NETWORKS: dict[str, type[Network]] = {"DQPFPNet": DQPFPNet, "CFDNet": CFDNet}

OwnClasses = type | str | Sequence[type | str] | None  # a user's network or backbone, or `module:Class`, or several


def network_class(given: Any) -> type[Network]:
    """From what a user gave: a built-in name, `module:Class`, or the class."""
    if isinstance(given, str) and ":" not in given and given not in NETWORKS:
        raise InputError(f"the network must be one of {', '.join(NETWORKS)}, or module:Class, not {given!r}")
    kind = (NETWORKS.get(given) or import_object(given)) if isinstance(given, str) else given
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        label = given if isinstance(given, str) else f"a {type(given).__name__}"
        raise InputError(f"a network must be a subclass of flax.linen.Module, and not an instance. {label} is not one.")
    return kind


def own_classes(given: OwnClasses) -> dict[str, type[Network]]:
    several = [] if given is None else [given] if isinstance(given, str) or not isinstance(given, Sequence) else given
    return {kind.__name__: kind for kind in map(network_class, several)}


def classes_in(network: Network) -> list[type]:
    """The user's own classes that it takes to build this network again."""
    kinds = [type(network), *architecture(network).values()]
    return [kind for kind in kinds if _is_module_class(kind) and kind not in NETWORKS.values()]


def network_name(kind: type) -> str:
    """With its module unless it is built in, so that a changed copy of DQPFPNet is never taken for the original."""
    return kind.__name__ if NETWORKS.get(kind.__name__) is kind else name_of(kind)


def default_fields(kind: type[Network]) -> dict[str, Any]:
    """Each field's default, or `dataclasses.MISSING`."""
    return {
        field.name: field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        for field in dataclasses.fields(kind)
        if field.init and field.name not in ("name", "parent")
    }


def architecture(network: Network) -> dict[str, Any]:
    """The fields that build this network again."""
    return {name: getattr(network, name) for name in default_fields(type(network))}


def build_network(kind: type[Network], fields: Mapping[str, Any]) -> Network:
    """Lists become tuples, since a compiled function has to hash its network."""
    defaults = {name: value for name, value in default_fields(kind).items() if value is not dataclasses.MISSING}
    with brief_errors(f"cannot build {kind.__name__}"):
        network = kind(**{name: _hashable(value) for name, value in {**defaults, **fields}.items()})
        hash(network)
    return network


def is_json(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(isinstance(key, str) and is_json(each) for key, each in value.items())
    return all(map(is_json, value)) if isinstance(value, list | tuple) else isinstance(value, str | float | int | None)


def recorded_fields(network: Network) -> dict[str, Any]:
    """As JSON. A module's class goes by its name. A function or a dtype is left to the field's default."""
    recorded, defaults = {}, default_fields(type(network))
    for name, value in architecture(network).items():
        if is_json(value):
            recorded[name] = _plain(value)
        elif value is defaults[name] or value == _hashable(defaults[name]):
            continue
        elif _is_module_class(value):
            recorded[name] = {"class": name_of(value)}
        else:
            raise InputError(
                f"a weights file cannot record {type(network).__name__}'s field {name}={value!r}. Give it numbers, text"
                " or tuples of those, or make this value the field's default."
            )
    return recorded


def recorded_network(name: str, fields: Mapping[str, Any], given: OwnClasses, label: str) -> Network:
    """The inverse of `network_name` and `recorded_fields`. Names are only ever looked up, and never imported."""
    classes = own_classes(given)

    def find(recorded: str) -> type[Network]:
        if kind := NETWORKS.get(recorded) or classes.get(recorded.rpartition(":")[2]):
            return kind
        raise InputError(
            f"{label} needs the class {recorded!r}, and a weights file never causes an import. If you trust that"
            f" code, name it: {setting('network', 'MODULE:CLASS')}."
        )

    is_class = {field for field, value in fields.items() if isinstance(value, dict) and value.keys() == {"class"}}
    return build_network(find(name), {**fields, **{field: find(fields[field]["class"]) for field in is_class}})


def _is_module_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, nn.Module)


def _hashable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return FrozenDict({key: _hashable(each) for key, each in value.items()})
    return tuple(map(_hashable, value)) if type(value) in (list, tuple) else value


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value
