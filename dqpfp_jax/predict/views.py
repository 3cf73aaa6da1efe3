"""What `dqpfp predict` can write for a frame, by the folder that each goes to."""

import dataclasses
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.predict.cutouts.backgrounds import TRANSPARENT, Background
from dqpfp_jax.predict.objects.point_clouds import to_ply
from dqpfp_jax.predict.prediction import Prediction

HIGHLIGHT = (0, 230, 118)
TINT = 0.4


@dataclasses.dataclass(frozen=True)
class Style:
    threshold: float = 0.5
    background: Background = TRANSPARENT


def mask(prediction: Prediction, style: Style) -> np.ndarray:
    """255 where the map is above the threshold, and 0 elsewhere."""
    return prediction.mask(style.threshold) * np.uint8(255)


def cutout(prediction: Prediction, style: Style) -> np.ndarray:
    return prediction.cutout(style.threshold, style.background)


def overlay(prediction: Prediction, style: Style) -> np.ndarray:
    """The picture, with the mask tinted and outlined."""
    inside, colours = mask(prediction, style), prediction.frame.picture.colours()
    tinted = cv2.transform(colours, np.column_stack([(1 - TINT) * np.eye(3), TINT * np.array(HIGHLIGHT)]))
    outlines, _ = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    result = cv2.copyTo(tinted, inside, colours.copy())
    return cv2.drawContours(result, outlines, -1, HIGHLIGHT, thickness=max(1, max(inside.shape) // 300))


def objects(prediction: Prediction, style: Style) -> list[dict[str, Any]]:
    return [each.record() for each in prediction.objects(style.threshold)]


def cloud(prediction: Prediction, style: Style) -> bytes:
    if not has_cloud(prediction):
        raise InputError(
            f"{prediction.frame.picture.label} has no metric depth, which a point cloud needs. Give distances, and"
            f" {setting('depth_unit')} if they are not metres or millimetres."
        )
    return to_ply(prediction.objects(style.threshold))


def has_cloud(prediction: Prediction) -> bool:
    return bool(prediction.frame.depth_unit and prediction.frame.camera.intrinsics)


MAP = ""
VIEWS: dict[str, Callable[[Prediction, Style], Any]] = {
    MAP: lambda prediction, _: prediction.grey_levels,
    "masks": mask,
    "cutouts": cutout,
    "overlays": overlay,
    "objects": objects,
    "clouds": cloud,
}
