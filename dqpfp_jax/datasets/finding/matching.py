"""Decides which files belong together, from their stems alone and never from their order."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from dqpfp_jax.datasets.finding.stems import Words, frame_words, is_number, loose_stem, without_roles
from dqpfp_jax.datasets.finding.timestamps import MILLISECOND, TimeMatch, match_times

BY_NAME = "by name"
Files = dict[str, Path]


class Matches(NamedTuple):
    partners: Files  # by the picture's stem
    problems: list[str]
    rule: str  # completes "paired ..."
    left_over: frozenset[str] = frozenset()  # pictures of a recording that have no depth in time, which is no fault


def match_stems(pictures: Files, others: Files, what: str) -> tuple[Files, list[str]]:
    """Each picture's partner by name, apart from role words, and a problem for each file that is left over."""
    return _Matcher(pictures, others).result(what)[:2]


def match_maps(mask_stems: Iterable[str], maps: Files) -> tuple[Files, list[str]]:
    """Each mask's saliency map by the mask's stem, and the stems of the masks that have none."""
    masks = {stem: Path(stem) for stem in mask_stems}
    partners, _ = match_stems(masks, maps, "map")
    return partners, [stem for stem in masks if stem not in partners]


def match_frames(pictures: Files, others: Files, what: str, *, by_time: bool) -> Matches:
    """`match_stems`, then by frame number, and with `by_time` by nearest time."""
    matcher = _Matcher(pictures, others)
    if matcher.is_complete():
        return matcher.result(what)
    words = frame_words(list(pictures), list(others))
    matcher.join("by frame number", *map(_frame_numbers, words))
    if by_time and not matcher.is_complete() and (times := match_times(*words)):
        named = len(matcher.partners)
        # Serial numbers that mostly agree are no clock, and a photograph that lacks its depth is no dropped frame.
        is_recording = (times.is_video or len(times.partners) > named) if times.is_certain else named == 0
        if is_recording or 2 * named < len(times.partners):
            return _by_time(times, pictures, others, what)
    return matcher.result(what)


class _Matcher:
    """Applies ever looser rules to the files that stricter ones have left."""

    def __init__(self, pictures: Files, others: Files) -> None:
        self._pictures, self._others = pictures, others
        self.partners = {stem: stem for stem in pictures if stem in others}
        self._rules = [BY_NAME] if self.partners else []
        self._rivals: dict[Path, list[Path]] = {}
        self.join(BY_NAME, *({stem: loose_stem(stem) for stem in side} for side in self._unpaired()))
        if not self.is_complete():
            bare = ({stem: without_roles(stem) for stem in side} for side in (pictures, others))
            self.join("by name without its role word", *bare)

    def is_complete(self) -> bool:
        return len(self.partners) == len(self._pictures) == len(self._others)

    def join(self, rule: str, picture_keys: Mapping[str, Hashable], other_keys: Mapping[str, Hashable]) -> None:
        """Pairs two files that are alone in having a key."""
        lonely, spare = map(set, self._unpaired())
        other_groups = _groups(other_keys)
        for key, stems in _groups(picture_keys).items():
            candidates = other_groups.get(key, [])
            if lonely.isdisjoint(stems) or spare.isdisjoint(candidates):
                continue
            if len(stems) == len(candidates) == 1:
                self.partners[stems[0]] = candidates[0]
                self._rules.append(rule)
            else:
                group = [*map(self._pictures.__getitem__, stems), *map(self._others.__getitem__, candidates)]
                self._rivals.update(dict.fromkeys(group, group))

    def result(self, what: str) -> Matches:
        lonely, spare = self._unpaired()
        problems = [self._problem(self._pictures[stem], f"has no {what}") for stem in lonely]
        problems += [self._problem(self._others[stem], "has no picture of its own") for stem in spare]
        partners = {stem: self._others[self.partners[stem]] for stem in self._pictures if stem in self.partners}
        return Matches(partners, problems, " and ".join(dict.fromkeys(self._rules)) or BY_NAME)

    def _unpaired(self) -> tuple[list[str], list[str]]:
        taken = set(self.partners.values())
        lonely = [stem for stem in self._pictures if stem not in self.partners]
        return lonely, [stem for stem in self._others if stem not in taken]

    def _problem(self, path: Path, lack: str) -> str:
        if not (group := self._rivals.get(path)):
            return f"{path} {lack}"
        names = ", ".join(each.name for each in group[:4]) + (" and more" if len(group) > 4 else "")
        return f"{path} is ambiguous: {names} could be paired in several ways. Give each pair one stem."


def _by_time(times: TimeMatch, pictures: Files, depths: Files, what: str) -> Matches:
    problems = [
        f"{files[one]} and {files[two].name} have the same time. Keep one."
        for files, twins in zip((pictures, depths), times.simultaneous, strict=True)
        for one, two in twins
    ]
    if not times.partners:
        problems.append(
            f"no picture in {next(iter(pictures.values())).parent} has {what} within half a frame"
            f" ({times.tolerance / MILLISECOND:.1f} ms). Both must come from one recording, timed by one clock."
        )
    partners = {stem: depths[times.partners[stem]] for stem in pictures if stem in times.partners}
    rule = (
        f"by nearest time, at most {times.largest_gap / MILLISECOND:.1f} ms apart, leaving over"
        f" {len(pictures) - len(partners)} of {len(pictures)} pictures and"
        f" {len(depths) - len(partners)} of {len(depths)} depth maps"
    )
    return Matches(partners, problems, rule, frozenset(pictures.keys() - partners.keys()))


def _frame_numbers(names: dict[str, Words]) -> dict[str, Words]:
    """The names that have a number, without its padding."""
    return {
        stem: tuple(word.lstrip("0") if is_number(word) else word for word in words)
        for stem, words in names.items()
        if any(map(is_number, words))
    }


def _groups(keys: Mapping[str, Hashable]) -> dict[Hashable, list[str]]:
    groups = defaultdict(list)
    for stem, key in keys.items():
        groups[key].append(stem)
    return groups
