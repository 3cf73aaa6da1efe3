"""The cut-out's opacity against the plain map, on pictures with masks."""

from pathlib import Path

import cv2
import numpy as np

from dqpfp_jax.datasets.finding.matching import match_stems
from dqpfp_jax.datasets.finding.pairing import list_images
from dqpfp_jax.errors import refuse
from dqpfp_jax.io.decoding import decode
from dqpfp_jax.io.masks import FOREGROUND_ABOVE, interpret_mask
from dqpfp_jax.predict import Predictor
from dqpfp_jax.runtime.threads import map_in_threads
from dqpfp_jax.scores import score_map

BOUNDARY = 0.02  # of the diagonal


def iou(first: np.ndarray, second: np.ndarray) -> float:
    union = np.count_nonzero(first | second)
    return np.count_nonzero(first & second) / union if union else 1.0


def boundary_iou(first: np.ndarray, second: np.ndarray) -> float:
    """IoU of the bands just inside two masks' outlines (Cheng, Girshick, Dollár, Berg and Kirillov, 2021)."""
    square = np.ones((2 * max(1, round(BOUNDARY * np.hypot(*first.shape))) + 1,) * 2, np.uint8)
    return iou(*(mask & (cv2.erode(mask.view(np.uint8), square, borderValue=0) == 0) for mask in (first, second)))


def measure(predictor: Predictor, picture_folder: Path, mask_folder: Path, count: int) -> dict[str, str]:
    pictures = list_images(picture_folder)
    masks, problems = match_stems(pictures, list_images(mask_folder), "mask")
    refuse(problems)
    predict = predictor.prepared()

    def scores(stem: str) -> list[list[float]]:
        prediction, mask = predict(pictures[stem], None), interpret_mask(decode(masks[stem], "mask"))[0]
        maps = prediction.grey_levels, np.ascontiguousarray(prediction.cutout(0.5, "transparent")[..., 3])
        return [
            [boundary_iou(grey > 127, mask > FOREGROUND_ABOVE), score_map(grey, mask, weighted=False).s_measure]
            for grey in maps
        ]

    stems = list(pictures)
    chosen = [stems[index * len(stems) // count] for index in range(count)] if count < len(stems) else stems
    plain, cut = np.array(list(map_in_threads(scores, chosen))).transpose(1, 2, 0)
    return {
        f"{name} on {len(chosen)} pictures, map and cut-out": (
            f"{before.mean():.4f}, {after.mean():.4f} ({(after - before).mean():+.4f}"
            f" ± {(after - before).std() / np.sqrt(len(chosen)):.4f})"
        )
        for name, before, after in zip(("Boundary IoU", "S"), plain, cut, strict=True)
    }
