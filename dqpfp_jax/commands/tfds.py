"""`dqpfp tfds`: prepare a copy of a dataset for tensorflow-datasets."""

import argparse

from dqpfp_jax.datasets.loading import find_splits


def run(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument("dataset", help="a dataset or a folder of datasets, or several with commas between them")
    parser.add_argument("name", help="the copy's name; it goes under $TFDS_DATA_DIR, or else ~/tensorflow_datasets")
    arguments = parser.parse_args(argv)
    splits = find_splits(arguments.dataset)

    from dqpfp_jax.datasets.tfds import prepare_copy  # TFDS takes seconds to import

    folder = prepare_copy(arguments.name, splits)
    counts = ", ".join(f"{split} {sum(len(each.stems) for each in found)}" for split, found in splits.items())
    print(f"Wrote {folder} ({counts}). Use it as tfds:{arguments.name}.")
    return 0
