"""The design of the depth-quality study, and what its records say."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dqpfp_jax.report.analysis.bootstrap import Difference, picture_shares, with_interval
from dqpfp_jax.report.inputs.sets import FullSet
from dqpfp_jax.synthetic.degradations import DEGRADATIONS, WITHOUT_DEGREES


class Condition(NamedTuple):
    degradation: str
    strength: float


class Trial(NamedTuple):
    """A picture, and the one whose depth stands for another scene's."""

    test_set: FullSet
    position: int
    other: tuple[FullSet, int]


Study = Mapping[Condition, np.ndarray]  # a record for each trial

CLEAN = Condition("none", 0.0)
# Each starts from the clean depth.
SERIES = {
    name: [
        CLEAN,
        *(Condition(name, strength) for strength in ([1.0] if name in WITHOUT_DEGREES else [0.25, 0.5, 0.75, 1.0])),
    ]
    for name in DEGRADATIONS
}
CONDITIONS = list(dict.fromkeys(itertools.chain(*SERIES.values())))


def title_of(degradation: str) -> str:
    return "No depth" if degradation == "none" else degradation.replace("_", " ").capitalize()


def choose_trials(sets: Sequence[FullSet], count: int) -> list[Trial]:
    """A fixed random sample that takes from each set in turn."""
    shuffled = [
        [(each, int(index)) for index in np.random.default_rng(0).permutation(len(each.stems))] for each in sets
    ]
    pictures: list[tuple[FullSet, int]] = [
        picture for turn in itertools.zip_longest(*shuffled) for picture in turn if picture
    ][:count]
    return [Trial(*picture, other) for picture, other in zip(pictures, pictures[1:] + pictures[:1], strict=True)]


def per_picture(records: np.ndarray, quantity: str) -> np.ndarray:
    """`s_measure`, `mae`, or `alpha` averaged over the levels."""
    return records["alpha"].mean(axis=-1) if quantity == "alpha" else records[quantity]


def has_alpha(study: Study) -> bool:
    return not np.isnan(study[CLEAN]["alpha"]).any()


def alpha_verdict(studies: Sequence[Study]) -> str:
    """In words, what each degradation at full strength does to alpha. A rise or fall must be clear in every seed."""
    by_verb: dict[str, list[str]] = {"falls": [], "rises": [], "does not clearly move": []}
    for degradation, conditions in SERIES.items():
        changes = [change(study, conditions[-1], "alpha") for study in studies]
        falls, rises = all(each.high < 0 for each in changes), all(each.low > 0 for each in changes)
        by_verb["falls" if falls else "rises" if rises else "does not clearly move"].append(
            title_of(degradation).lower()
        )
    return "; ".join(f"{verb} with {', '.join(names)}" for verb, names in by_verb.items() if names)


def change(study: Study, condition: Condition, quantity: str) -> Difference:
    """From the clean depth to this condition, on the same pictures."""
    changes = per_picture(study[condition], quantity) - per_picture(study[CLEAN], quantity)
    return with_interval(picture_shares(len(changes)) @ changes, len(changes))
