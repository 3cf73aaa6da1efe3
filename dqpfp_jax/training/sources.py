"""The datasets of a run: the ones that it names, or generated scenes."""

import math
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from dqpfp_jax.data.dataset import Dataset
from dqpfp_jax.data.inputs import DepthOptions
from dqpfp_jax.data.loading import open_datasets, refuse_overlap, refuse_unknown_names
from dqpfp_jax.data.scenes import Scenes
from dqpfp_jax.data.stream import hold_out
from dqpfp_jax.data.variations import Variations
from dqpfp_jax.errors import InputError

GENERATED_NOTICE = "Training on generated scenes, not real pictures. Name a dataset with --config.data.train=DIR."


class Sources(NamedTuple):
    stream: Dataset  # what batches are drawn from
    steps_per_epoch: int
    held_out: Dataset | None  # picks the best weights
    tests: list[Dataset]
    record: dict[str, list[dict[str, Any]]]  # what is stored with the run, for "train" and "test"


def open_sources(config: ConfigDict) -> Sources:
    data, size = config.data, config.image_size
    options = DepthOptions(data.near, data.zero, data.aspect)
    need_depth = not data.simulate_depth
    named = (
        open_datasets(data.train, split="train", size=size, options=options, need_depth=need_depth)
        if data.train
        else []
    )
    tests = open_datasets(data.test, split="test", size=size, options=options) if data.test else []
    refuse_unknown_names(options, named + tests)

    stream: Dataset
    held_out: Dataset
    if named:
        if not data.allow_overlap:
            refuse_overlap(named, tests)
        is_simulated = ["simulated_depth" in each.describe() for each in named]
        if data.holdout and any(is_simulated):
            raise InputError("config.data.holdout scores on real depth. Set it to 0 for pictures that have none.")
        stream, held_out = hold_out(named, math.ceil(data.holdout * sum(map(len, named))))
        if len(stream) < 2:
            raise InputError(f"training needs two pictures or more, and {data.train} leaves it {len(stream)}")
        steps_per_epoch = math.ceil(len(stream) / config.batch_size)
        rounds, lacks_depth = config.epochs, stream.spread(is_simulated)
    else:
        steps_per_epoch = math.ceil(data.scenes_per_epoch / config.batch_size)
        stream = Scenes("generated training", config.epochs * steps_per_epoch * config.batch_size, size, config.seed)
        rounds, lacks_depth = 1, np.broadcast_to(False, len(stream))
        held_out = Scenes("generated hold-out", math.ceil(data.holdout * data.test_scenes), size, seed=0)
        tests = tests or [Scenes("generated scenes", data.test_scenes, size, seed=0)]
    if lacks_depth.any() or any([*config.remix.values(), *config.degrade.values()]):
        stream = Variations(stream, rounds, config.seed, lacks_depth, dict(config.remix), dict(config.degrade))
    record = {"train": [each.describe() for each in named or [stream]], "test": [each.describe() for each in tests]}
    return Sources(stream, steps_per_epoch, held_out if len(held_out) else None, tests, record)


def _describe(split: str, dataset: dict[str, Any]) -> str:
    line = f"{split.capitalize()}: {dataset['name']}, {dataset['count']} pictures"
    if dataset.get("unlisted"):
        line += f" ({dataset['unlisted']} more are in no name list, and are not used)"
    if dataset.get("simulated_depth"):
        line += ", with simulated depth"
    if "near" in dataset:
        line += f", near is {dataset['near']} ({'from its masks' if dataset['near_source'] == 'masks' else 'as set'})"
        if dataset["near_from_masks"] not in (None, dataset["near"]):
            line += f", although its masks suggest {dataset['near_from_masks']}"
    return line


def describe_sources(sources: Sources) -> str:
    lines = [_describe(split, dataset) for split, datasets in sources.record.items() for dataset in datasets]
    if sources.held_out:
        lines.append(f"Held out, to pick the best weights by MAE: {len(sources.held_out)} pictures")
    return "\n".join(lines)
