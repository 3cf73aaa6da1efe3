"""Frames through the network on every core, and out in order. Only the steadying takes them one by one."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from dqpfp_jax.errors import InputError
from dqpfp_jax.io.decoding import decode
from dqpfp_jax.predict.prediction import Prediction
from dqpfp_jax.predict.recordings.steadying import Steadier
from dqpfp_jax.runtime.threads import map_in_threads

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_order(
    predict: Callable[[Item], Prediction],
    finish: Callable[[Item, Prediction], Result],
    items: Iterable[Item],
    steady: bool,
    ahead: int | None = None,
) -> Iterator[Result | InputError]:
    """An item that cannot be used gives its error in its place, and so does a source that breaks off."""

    def start(item: Item) -> tuple[Item, Prediction]:
        return item, predict(item)

    source = _until_broken(items)
    if not steady:
        return map_in_threads(_passing_errors(lambda item: finish(*start(item))), source, ahead=ahead)
    steadier = Steadier()

    def steadied(started: tuple[Item, Prediction]) -> tuple[Item, Prediction]:
        item, each = started
        # A cut-out takes no closer look, which would bring the flicker back.
        return item, dataclasses.replace(each, logits=steadier(each.inputs.rgb, each.logits), network=None)

    first, second = (None, None) if ahead is None else (ahead - ahead // 2, ahead // 2)
    predictions = map(_passing_errors(steadied), map_in_threads(_passing_errors(start), source, ahead=first))
    return map_in_threads(_passing_errors(lambda started: finish(*started)), predictions, ahead=second)


def raising(outcomes: Iterable[Result | InputError]) -> Iterator[Result]:
    for outcome in outcomes:
        if isinstance(outcome, InputError):
            raise outcome
        yield outcome


def own_copy(frame: Any) -> tuple[Any, Any]:
    """A picture and its depth or None. A camera's driver may fill the same buffer again before a thread reads it."""
    pair = frame if isinstance(frame, tuple | list) else (frame, None)
    if len(pair) != 2:
        raise InputError(f"a frame is a picture or a (picture, depth) pair, and this one has {len(pair)} items")
    picture, depth = (_copied(each) for each in pair)
    return picture, depth


def _copied(source: Any) -> Any:
    if isinstance(source, Image.Image):  # an animation is one image, whose frame changes
        return decode(source, "frame")
    return source.clone() if hasattr(source, "clone") else source.copy() if isinstance(source, np.ndarray) else source


def _until_broken(items: Iterable[Item]) -> Iterator[Item | InputError]:
    """Raised at once, the error would lose the good frames that are still in the threads."""
    try:
        yield from items
    except InputError as error:
        yield error


def _passing_errors(function: Callable[[Item], Result]) -> Callable[[Item | InputError], Result | InputError]:
    def passing(item: Item | InputError) -> Result | InputError:
        try:
            return item if isinstance(item, InputError) else function(item)
        except InputError as error:
            return error

    return passing
