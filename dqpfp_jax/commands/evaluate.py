"""`dqpfp evaluate`: scores any method's folder of maps."""

import argparse
import json
import sys
from functools import partial
from pathlib import Path

import numpy as np

from dqpfp_jax.commands.arguments import path_argument
from dqpfp_jax.datasets.finding.matching import match_maps
from dqpfp_jax.datasets.finding.pairing import list_images
from dqpfp_jax.errors import InputError
from dqpfp_jax.io.alignment import refuse_sideways
from dqpfp_jax.io.coverage import Coverage, coverage_of, masks_problem
from dqpfp_jax.io.masks import grey_share, read_map, read_mask
from dqpfp_jax.runtime.allocator import keep_freed_memory
from dqpfp_jax.runtime.seals import mixture_in
from dqpfp_jax.scores import format_table, score_pairs


def run(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument(
        "maps", metavar="MAPS", type=path_argument, help="a folder of saliency maps, named like their masks"
    )
    parser.add_argument("masks", metavar="MASKS", type=path_argument, help="a folder of ground-truth masks")
    parser.add_argument("--json", action="store_true", help="print the scores as one JSON object")
    args = parser.parse_args(argv)
    keep_freed_memory()
    summary = _score_folders(args.maps, args.masks)
    print(json.dumps(summary) if args.json else format_table({str(args.masks): summary}))
    return 0


def _score_folders(map_folder: Path, mask_folder: Path) -> dict[str, float]:
    all_maps, masks = _images_in(map_folder), _images_in(mask_folder)
    maps, missing = match_maps(masks, all_maps)
    if missing:
        raise InputError(f"{map_folder} has no map for {len(missing)} of the {len(masks)} masks: {', '.join(missing)}")
    if unscored := len(all_maps) - len(maps):
        print(f"Not scored: {unscored} of the {len(all_maps)} maps, with no mask in {mask_folder}.", file=sys.stderr)

    if mixture := mixture_in(maps.values()):
        print(f"The maps in {map_folder} {mixture}.", file=sys.stderr)

    coverages: dict[str, Coverage] = {}
    grey_shares = []

    def load(stem: str) -> tuple[np.ndarray, np.ndarray]:
        saliency, mask = read_map(maps[stem]), read_mask(masks[stem])
        refuse_sideways(saliency, mask, str(maps[stem]), str(masks[stem]))
        coverages[stem] = coverage_of(mask)
        grey_shares.append((grey_share(saliency), grey_share(mask)))
        return saliency, mask

    summary = score_pairs(partial(load, stem) for stem in masks)
    if problem := masks_problem(coverages.values(), str(mask_folder)):
        raise InputError(problem)
    if inverted := [stem for stem in masks if coverages[stem] == "inverted"]:
        print(f"Scored as they are, but these masks look inverted: {', '.join(inverted)}", file=sys.stderr)
    grey_in_maps, grey_in_masks = np.median(grey_shares, axis=0)
    if grey_in_masks > 0.1 and grey_in_masks > 5 * grey_in_maps:
        raise InputError(f"The folders look swapped: {mask_folder} has soft maps, and {map_folder} has masks.")
    if grey_in_masks > 0 == grey_in_maps:  # not refused, since thresholded maps and resized masks look the same
        print(f"Swapped? The maps in {map_folder} are black and white, and the masks are not.", file=sys.stderr)
    return summary


def _images_in(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    if not (images := list_images(folder)):
        raise InputError(f"{folder} holds no images. Name the folder that holds the files themselves.")
    return images
