"""Trains a network: `python train.py --config=configs/dqpfp.py`. The same as `dqpfp train`."""

import sys

from dqpfp_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
