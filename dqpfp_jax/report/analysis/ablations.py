"""Which methods are variants of one another, and in what."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from dqpfp_jax.report.inputs.methods import Method


class Ablation(NamedTuple):
    methods: list[Method]
    settings: dict[str, list[Any]]  # those that differ, with each method's value, or None if it records none


def find_ablations(methods: Sequence[Method]) -> list[Ablation]:
    """One for each network and training data whose runs differ in some setting."""
    families: dict[tuple[str, str], list[Method]] = {}
    for method in methods:
        if method.runs and method.runs[0].config:
            settings = method.runs[0].settings
            families.setdefault((settings["network"], settings["data.train"]), []).append(method)
    return [Ablation(family, varied) for family in families.values() if (varied := _varied(family))]


def _varied(methods: list[Method]) -> dict[str, list[Any]]:
    """Switches come first. A field that older weights lack is no difference by itself, and `recipe` is only a name."""
    every = [method.runs[0].settings for method in methods]
    varied = {}
    for name in dict.fromkeys(name for each in every for name in each if name != "recipe"):
        known = [each[name] for each in every if name in each]
        if any(value != known[0] for value in known):
            varied[name] = [each.get(name) for each in every]
    return dict(sorted(varied.items(), key=lambda item: not any(isinstance(value, bool) for value in item[1])))
