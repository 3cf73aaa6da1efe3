"""The datasets of a run: the ones that it names, or generated scenes."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from dqpfp_jax.datasets.dataset import Dataset
from dqpfp_jax.datasets.loading import open_datasets, refuse_unknown_names
from dqpfp_jax.datasets.overlap import Hashes, find_overlap, picture_hashes, refuse_leaks, refuse_overlap
from dqpfp_jax.datasets.rooms import open_rooms
from dqpfp_jax.datasets.stream import Selection, hold_out, split_places
from dqpfp_jax.datasets.workers import InWorkers
from dqpfp_jax.errors import InputError
from dqpfp_jax.io.inputs import DepthOptions
from dqpfp_jax.synthetic.scenes import Scenes
from dqpfp_jax.synthetic.variations import Variations


class Sources(NamedTuple):
    stream: Dataset  # what batches are drawn from
    steps_per_epoch: int
    validation: Dataset | None  # picks the best weights
    tests: list[Dataset]
    record: dict[str, list[dict[str, Any]]]  # what is stored with the run, by split, and for "rooms"
    hashes: Hashes  # of the pictures that are trained on


def open_sources(config: ConfigDict) -> Sources:
    data, size = config.data, config.image_size
    options = DepthOptions(data.near, data.zero, data.aspect)
    need_depth = not data.simulate_depth
    named = (
        open_datasets(data.train, split="train", size=size, options=options, need_depth=need_depth)
        if data.train
        else []
    )
    scored = functools.partial(open_datasets, size=size, options=options, need_depth=False)
    tests, validated = (
        scored(data.test, split="test") if data.test else [],
        scored(data.validation, split="val") if data.validation else [],
    )
    rooms: list[Dataset] = [open_rooms(data.rooms, size=size, options=options)] if data.rooms else []
    refuse_unknown_names(options, named + rooms + validated + tests)
    if not data.allow_overlap:
        refuse_overlap(named + rooms, tests)
        for others, what in ((named + rooms, "also training pictures"), (tests, "also test pictures")):
            refuse_leaks([" is ".join(twins) for twins in find_overlap(others, validated)], what, "validation")
    holdout = 0 if validated else data.holdout

    stream: Dataset
    held_out: Dataset
    hashes = picture_hashes(named)
    if named:
        is_simulated = ["simulated_depth" in each.describe() for each in named]
        stream, held_out = hold_out(named, math.ceil(holdout * sum(map(len, named))))
        hashes = hashes[split_places(len(hashes), len(held_out))[0]]
        if len(stream) < 2:
            raise InputError(f"training needs two pictures or more, but {data.train} provides {len(stream)}")
        steps_per_epoch = math.ceil(len(stream) / config.batch_size)
        rounds, lacks_depth = config.epochs, stream.spread(is_simulated)
    else:
        steps_per_epoch = math.ceil(data.scenes_per_epoch / config.batch_size)
        stream = Scenes("generated training", config.epochs * steps_per_epoch * config.batch_size, size, config.seed)
        rounds, lacks_depth = 1, np.broadcast_to(False, len(stream))
        held_out = Scenes("generated hold-out", math.ceil(holdout * data.test_scenes), size, seed=0)
        tests = tests or [Scenes("generated scenes", data.test_scenes, size, seed=0)]
    record = {"train": [each.describe() for each in named or [stream]], "test": [*map(_as_scored, tests)]}
    if lacks_depth.any() or any([*config.compose.values(), *config.remix.values(), *config.degrade.values()]):
        chances = dict(config.remix), dict(config.degrade), config.degrade_severely, dict(config.compose)
        stream = Variations(stream, rounds, config.seed, lacks_depth, *chances, *rooms)
    if data.workers:
        stream = InWorkers(stream, data.workers)
    if rooms:
        record["rooms"] = [{key: rooms[0].describe()[key] for key in ("name", "count", "fingerprint")}]
        hashes = np.concatenate([hashes, picture_hashes(rooms)])
    if validated:
        held_out, record["validation"] = Selection("validation", validated), [*map(_as_scored, validated)]
    return Sources(stream, steps_per_epoch, held_out if len(held_out) else None, tests, record, hashes)


def _as_scored(dataset: Dataset) -> dict[str, Any]:
    """Depth is simulated from the mask, so a set that is scored and has none gets flat depth."""
    return {key.replace("simulated_depth", "without_depth"): value for key, value in dataset.describe().items()}


def _describe(split: str, dataset: dict[str, Any]) -> str:
    line = f"{split.capitalize()}: {dataset['name']}, {dataset['count']} pictures"
    if dataset.get("unlisted"):
        line += f" ({dataset['unlisted']} more are in no name list, and are not used)"
    if dataset.get("simulated_depth"):
        line += ", with simulated depth"
    if dataset.get("without_depth"):
        line += ", scored without depth"
    if "near" in dataset:
        line += f", near is {dataset['near']} ({'from its masks' if dataset['near_source'] == 'masks' else 'as set'})"
        if dataset["near_from_masks"] not in (None, dataset["near"]):
            line += f", although its masks suggest {dataset['near_from_masks']}"
    return line


def describe_sources(sources: Sources) -> str:
    lines = [_describe(split, dataset) for split, datasets in sources.record.items() for dataset in datasets]
    if sources.validation and "validation" not in sources.record:
        lacking = any(each.get("simulated_depth") for each in sources.record["train"])
        lines.append(f"Validation: {len(sources.validation)} held-out pictures" + ", without simulated depth" * lacking)
    return "\n".join(lines)
