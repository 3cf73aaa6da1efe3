"""From what a user names to the rows of a table: what each is, which are seeds of one another, and their names."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from dqpfp_jax.errors import InputError
from dqpfp_jax.report.inputs.map_folder import MapFolder, is_named_for
from dqpfp_jax.report.inputs.sets import PictureSet
from dqpfp_jax.runtime.paths import SHIPPED_WEIGHTS, local_path, shipped_weights

if TYPE_CHECKING:
    from dqpfp_jax.models.networks import OwnClasses
    from dqpfp_jax.report.inputs.runs import Run

METHODS = f"a run, a weights file, a folder of maps, {' or '.join(SHIPPED_WEIGHTS)}"
_RUN_FILES = ("weights.safetensors", "best.safetensors", "latest.safetensors", "metrics.jsonl")


@dataclass(frozen=True, eq=False)
class Given:
    """One argument."""

    name: str  # empty unless the user chose one
    path: Path
    kind: Literal["maps", "weights"]
    network: "OwnClasses" = None

    @cached_property
    def run(self) -> "Run | None":
        if self.kind == "maps":
            return None
        from dqpfp_jax.report.inputs.runs import Run  # loads JAX

        return Run(self.path, self.network)


@dataclass(frozen=True, eq=False)
class Method:
    """A folder of maps, or runs that differ only in their seeds."""

    name: str
    maps: MapFolder | None
    runs: "list[Run]"

    @property
    def sources(self) -> "Sequence[MapFolder | Run]":
        return [self.maps] if self.maps else self.runs

    def run_name(self, run: "Run") -> str:
        return self.name if len(self.runs) == 1 else f"{self.name}, seed {run.seed}"


def read_argument(argument: str, network: "OwnClasses" = None) -> Given:
    """Takes PATH or NAME=PATH. Either part may have `=` in it."""
    readings = [("", argument), *((argument[:at], argument[at + 1 :]) for at, c in enumerate(argument) if c == "=")]
    found = [(name, path) for name, path in readings if shipped_weights(path) or (path and local_path(path).exists())]
    if not found:
        raise InputError(f"{argument} does not exist. Name {METHODS}.")
    name, path = " ".join(found[0][0].split()), local_path(found[0][1])
    if shipped := shipped_weights(found[0][1]):
        return Given(name or shipped.stem, shipped, "weights")
    is_run = any((path / each).exists() for each in _RUN_FILES)
    return Given(name, path, "weights" if is_run or path.is_file() else "maps", network)


def gather_methods(arguments: Sequence[Given], sets: Sequence[PictureSet]) -> list[Method]:
    """In the order given, with seeds pooled, and under names that differ."""
    _refuse_repeats(arguments)
    groups: list[list[Given]] = []
    for given in arguments:
        if group := next((group for group in groups if all(_are_seeds(given, other) for other in group)), None):
            group.append(given)
        else:
            groups.append([given])
    return [
        Method(name, None if group[0].run else MapFolder(group[0].path, sets), [each.run for each in group if each.run])
        for name, group in zip(_distinct_names(groups, sets), groups, strict=True)
    ]


def _refuse_repeats(arguments: Sequence[Given]) -> None:
    """A copy of a run would pass for another seed, or for a rival."""
    seen: dict[object, Given] = {}
    for given in arguments:
        first = seen.setdefault(given.run.key if given.run else given.path.resolve(), given)
        if first is not given:
            raise InputError(f"{first.path} and {given.path} are the same {'weights' if given.run else 'maps'}")


def _are_seeds(one: Given, other: Given) -> bool:
    if not (one.run and other.run and one.name == other.name):
        return False
    return one.run.differs_in_seed_only(other.run) and not one.run.why_unlike(other.run)


def pooling_notes(methods: Sequence[Method]) -> Iterator[str]:
    """Why runs whose configs differ only in the seed have rows of their own."""
    for one, other in itertools.combinations([method for method in methods if method.runs], 2):
        if any(run.differs_in_seed_only(rival) for run in one.runs for rival in other.runs) and (
            reason := one.runs[0].why_unlike(other.runs[0])
        ):
            yield f"{one.name} and {other.name} are not pooled as seeds, since {reason}."


def _distinct_names(groups: list[list[Given]], sets: Sequence[PictureSet]) -> list[str]:
    """Namesakes take their next longer name, until all differ."""
    choices = [_possible_names(group, sets) for group in groups]
    while shared := [name for name, count in Counter(each[0] for each in choices).items() if count > 1]:
        namesakes = [index for index, each in enumerate(choices) if each[0] == shared[0]]
        if all(len(choices[index]) == 1 for index in namesakes):
            paths = " and ".join(str(groups[index][0].path) for index in namesakes)
            one, other = (groups[index][0].run for index in namesakes[:2])
            reason = one.why_unlike(other) if one and other else ""
            raise InputError(
                f"{paths} are both called {shared[0]}, but are not seeds of one run{reason and f', since {reason}'}."
                " Use NAME=PATH."
            )
        for index in namesakes:
            choices[index] = choices[index][1:] or choices[index]
    return [each[0] for each in choices]


def _possible_names(group: list[Given], sets: Sequence[PictureSet]) -> list[str]:
    """From the shortest to the longest."""
    first = group[0]
    if first.name:
        return [first.name]
    paths = [Path(os.path.abspath(each.run.path if each.run else each.path)) for each in group]  # noqa: PTH100
    parts = list(paths[0].parts[1:])
    if first.run:
        parts[-1] = parts[-1].removesuffix(".safetensors")
    elif len(parts) > 1 and any(is_named_for(paths[0], each.whole or each) for each in sets):
        parts.pop()  # Method/NJU2K
    names = ["/".join(parts[-length:]) for length in range(1, len(parts) + 1)]
    if first.run and len(group) > 1:
        recipe = str(first.run.config.get("recipe", names[0]))
        names.insert(0, _common_start([path.name for path in paths]) or recipe)
    return names


def _common_start(names: list[str]) -> str:
    """no_dqpw for no_dqpw-seed0 and no_dqpw-seed1."""
    columns = zip(*(re.findall(r"[^-_. =]+|.", name) for name in names), strict=False)
    words = [column[0] for column in itertools.takewhile(lambda column: len(set(column)) == 1, columns)]
    return re.sub(r"(?:^|[-_. ])seed[-_. =]*$|[-_. =]+$", "", "".join(words))
