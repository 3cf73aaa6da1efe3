"""The `dqpfp report` flags that a sweep's configs imply."""

import sys
from collections.abc import Sequence

from ml_collections import ConfigDict

from dqpfp_jax.config.building import network_of
from dqpfp_jax.datasets.loading import find_triples
from dqpfp_jax.errors import InputError
from dqpfp_jax.io.inputs import DepthOptions
from dqpfp_jax.models.networks import classes_in
from dqpfp_jax.sweep.runs import NamedConfig


def data_flags(configs: Sequence[NamedConfig], given: Sequence[str]) -> list[str]:
    """The test sets and how their depth is read, but for what the user has `given`. Empty if there is no test set."""
    chosen = {flag.partition("=")[0] for flag in given}
    flags = []
    if "--test" not in chosen:
        if not (test := _shared(configs, "test")):
            return []
        flags.append(f"--test={test}")
    for field in ("near", "zero", "aspect"):
        if f"--{field}" not in chosen and (value := _shared(configs, field)) != getattr(DepthOptions, field):
            flags.append(f"--{field}={value}")
    return flags


def network_flags(configs: Sequence[NamedConfig]) -> list[str]:
    specs: dict[str, str] = {}
    for named in configs:
        for kind in classes_in(network_of(named.config)):
            spec = _import_spec(kind, named.spec)
            if specs.setdefault(kind.__name__, spec) != spec:
                raise InputError(f"a report cannot tell {specs[kind.__name__]} from {spec}. Rename one of the classes.")
    return [f"--network={spec}" for spec in specs.values()]


def _shared(configs: Sequence[NamedConfig], field: str) -> str:
    first, *others = configs
    for other in others:
        if _for_report(other.config, field) != _for_report(first.config, field):
            raise InputError(
                f"{first.spec} and {other.spec} differ in data.{field}. Give --{field} to choose for the report."
            )
    return _for_report(first.config, field)


def _for_report(config: ConfigDict, field: str) -> str:
    """A report refuses a polarity for a dataset that it does not have, such as a training set."""
    if field != "near" or "=" not in config.data.near:
        return config.data[field]
    tests = find_triples(config.data.test, "test", need_depth=False) if config.data.test else []
    known, near = {"", *(each.name for each in tests)}, DepthOptions(config.data.near).near_by_dataset
    return ",".join(f"{name}={near[name]}".removeprefix("=") for name in near if name in known) or DepthOptions.near


def _import_spec(kind: type, config_spec: str) -> str:
    """By file where possible, since only the config may have put the module's folder on the path."""
    if "<locals>" in kind.__qualname__:
        raise InputError(f"a report cannot import {kind.__name__} from inside a function. Define it at the top level.")
    if kind.__module__ == "<run_path>":
        return f"{config_spec.rpartition('.py')[0]}.py:{kind.__qualname__}"
    file = getattr(sys.modules[kind.__module__], "__file__", None) or ""
    return f"{file if file.endswith(f'/{kind.__module__}.py') else kind.__module__}:{kind.__qualname__}"
