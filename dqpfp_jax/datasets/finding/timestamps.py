"""Pairs the frames of two streams by the times in their names."""

from bisect import bisect_left
from collections import defaultdict
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from dqpfp_jax.datasets.finding.stems import Words, is_number

# Times are whole nanoseconds, since a float cannot hold a date to the nanosecond.
MILLISECOND, SECOND = 10**6, 10**9
_USUAL_FRAME = SECOND // 30
_UNITS = {"ms": MILLISECOND, "us": 1000, "ns": 1}
_UNIT_BY_DIGITS = {10: SECOND, 13: MILLISECOND, 16: 1000, 19: 1}  # of a time since 1970

Series = dict[Words, list[tuple[int, str]]]  # times and stems in order, for each camera or scene


class Stream(NamedTuple):
    series: Series
    is_certain: bool  # the names can only be times, and not frame numbers or serial numbers


class TimeMatch(NamedTuple):
    partners: dict[str, str]
    simultaneous: list[list[tuple[str, str]]]  # for each stream, the files that claim the same moment
    tolerance: int
    largest_gap: int
    is_certain: bool
    is_video: bool


def match_times(pictures: dict[str, Words], depths: dict[str, Words]) -> TimeMatch | None:
    """Frames that are each other's nearest, less than half a frame apart. None if the names are not times."""
    first, second = _read_stream(pictures), _read_stream(depths)
    if not first or not second or first.series.keys().isdisjoint(second.series):
        return None
    frame = min((median_low(steps) for each in (first, second) if (steps := _steps(each.series))), default=_USUAL_FRAME)
    if frame <= MILLISECOND:  # no camera is that fast, so it is a counter
        return None
    tolerance = (min(frame, SECOND) + 1) // 2
    partners, largest_gap = {}, 0
    for key in first.series.keys() & second.series.keys():
        own, other = first.series[key], second.series[key]
        for time, stem in own:
            nearest = _nearest(other, time)
            if nearest and abs(nearest[0] - time) < tolerance and _nearest(own, nearest[0]) == (time, stem):
                partners[stem] = nearest[1]
                largest_gap = max(largest_gap, abs(nearest[0] - time))
    simultaneous = [
        [(one[1], two[1]) for frames in each.series.values() for one, two in pairwise(frames) if one[0] == two[0]]
        for each in (first, second)
    ]
    is_certain = first.is_certain and second.is_certain
    return TimeMatch(partners, simultaneous, tolerance, largest_gap, is_certain, frame <= SECOND)


def _nearest(frames: list[tuple[int, str]], time: int) -> tuple[int, str] | None:
    """None if two are equally near."""
    index = bisect_left(frames, (time, ""))
    best, *rest = sorted(frames[max(index - 2, 0) : index + 2], key=lambda frame: abs(frame[0] - time))
    return None if rest and abs(rest[0][0] - time) == abs(best[0] - time) else best


def _read_stream(names: dict[str, Words]) -> Stream | None:
    """Files without a number are in no series."""
    stamps = {stem: _split_stamp(words) for stem, words in names.items() if any(map(is_number, words))}
    if not stamps:
        return None
    if len({rest for _, rest in stamps.values()}) == len(stamps):  # a long counter beside the time, as in NYUv2
        stamps = {
            stem: (stamp, tuple(word for word in rest if not (is_number(word) and len(word) > 5)))
            for stem, (stamp, rest) in stamps.items()
        }
    unit = _stated_unit(list(stamps.values()))
    is_certain = unit is not None
    if not (unit := unit or _unit_from_rhythm(_series(stamps, 1))):
        return None
    return Stream(_series(stamps, unit), is_certain)


def _split_stamp(words: Words) -> tuple[str, Words]:
    """The number that is most like a time, and the other words."""
    numbers = (index for index, word in enumerate(words) if is_number(word))
    index = max(numbers, key=lambda index: ("." in words[index], len(words[index]), index))
    return words[index], words[:index] + words[index + 1 :]


def _stated_unit(stamps: list[tuple[str, Words]]) -> int | None:
    """From a unit in the name, the size of a date, or a fraction to the millisecond."""
    for word, unit in _UNITS.items():
        if all(rest[-1:] == (word,) for _, rest in stamps):
            return unit
    digits = median_low(len(stamp.partition(".")[0].lstrip("0")) for stamp, _ in stamps)
    has_fraction = any(len(stamp.partition(".")[2]) >= 3 for stamp, _ in stamps)
    is_date = digits in _UNIT_BY_DIGITS and all(stamp.lstrip("0")[:1] in ("1", "2") for stamp, _ in stamps)
    if is_date and (digits > 10 or any("." in stamp for stamp, _ in stamps)):
        return _UNIT_BY_DIGITS[digits]
    return SECOND if has_fraction else None


def _unit_from_rhythm(series: Series) -> int | None:
    """Other whole numbers are times only if they tick steadily, in steps by which nobody would thin out frames."""
    if len(steps := _steps(series)) < 2:
        return None
    step = median_low(steps)
    if 2 * sum(abs(each - step) <= step / 5 for each in steps) <= len(steps):
        return None
    if step in (33, 34, 66, 67):  # 30 or 15 frames a second
        return MILLISECOND
    return 1 if step > 4_000_000 else 1000 if step > 4000 else None


def _series(stamps: dict[str, tuple[str, Words]], unit: int) -> Series:
    series = defaultdict(list)
    for stem, (stamp, rest) in stamps.items():
        whole, _, fraction = stamp.partition(".")
        series[rest].append((int(whole + fraction) * unit // 10 ** len(fraction), stem))
    return {key: sorted(frames) for key, frames in series.items()}


def _steps(series: Series) -> list[int]:
    return [b - a for frames in series.values() for (a, _), (b, _) in pairwise(frames) if b > a]
