"""How much steadying calms the masks of a real recording, and what it costs on a fast object."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.beyond_maps.edges import iou
from dqpfp_jax.datasets.finding.recordings import recorded_frames
from dqpfp_jax.io.cameras import Intrinsics
from dqpfp_jax.io.decoding import decode
from dqpfp_jax.predict import Predictor, to_probabilities
from dqpfp_jax.predict.recordings.steadying import Steadier
from dqpfp_jax.runtime.threads import map_in_threads

KINECT = Intrinsics(570, 570, 320, 240)
SPEEDS = (0.01, 0.03, 0.08, 0.2)  # of the width, in each frame


def on_recording(predictor: Predictor, folder: Path, count: int) -> dict[str, str]:
    """`folder` holds a Kinect's pictures and depth of a still scene. Change is 1 - IoU of neighbouring masks."""
    pairs = list(recorded_frames(folder, folder))[:count]
    changes, past = [], None
    for (rgb, depth), masks in zip(pairs, both_masks(predictor, pairs), strict=True):
        grey = cv2.cvtColor(decode(rgb, "picture").colours(), cv2.COLOR_RGB2GRAY)
        if past and depth:
            now, before = _same_points(grey, past[0], decode(depth, "depth").pixels / 1000)
            changes.append([1 - iou(new[now], old[before]) for new, old in zip(masks, past[1], strict=True)])
        past = grey, masks
    plain, steady = np.mean(changes, axis=0)
    name = f"Change in {len(pairs)} frames of {folder.name}, plain and steady"
    return {name: f"{plain:.4f}, {steady:.4f} ({steady / plain:.2f} of it)"}


def on_fast_object(predictor: Predictor, count: int = 16) -> dict[str, str]:
    figures = {}
    for speed in SPEEDS:
        frames, truths = zip(*fast_object(speed, count), strict=True)
        masks = both_masks(predictor, frames)
        plain, steady = np.mean(
            [[iou(each, truth) for each in two] for two, truth in zip(masks, truths, strict=True)], 0
        )
        name = f"IoU of an object at {speed:.0%} of the width a frame, plain and steady"
        figures[name] = f"{plain:.4f}, {steady:.4f} ({steady - plain:+.4f})"
    return figures


def both_masks(predictor: Predictor, pairs: Iterable[tuple[Any, Any]]) -> Iterator[list[np.ndarray]]:
    """What `stream` gives without and with `steady`, for one pass of the network."""
    predict, steadier = predictor.prepared("low"), Steadier()
    for each in map_in_threads(lambda pair: predict(*pair), pairs):
        both = each.logits, steadier(each.inputs.rgb, each.logits)
        yield [to_probabilities(logits, each.inputs.shape) > 0.5 for logits in both]


def fast_object(speed: float, count: int) -> Iterator[tuple[tuple[np.ndarray, np.ndarray], np.ndarray]]:
    """A patterned ellipse that bounces and turns before a mottled slope, with a camera's noise, and its mask."""
    rng = np.random.default_rng(0)
    back, front = (
        cv2.resize(rng.uniform(0, 70, (cells, cells, 3)), (320, 240), interpolation=cv2.INTER_CUBIC)
        + np.array([[tint]])
        for cells, tint in ((40, [50, 80, 70]), (24, [180, 60, 10]))
    )
    shape = cv2.ellipse(np.zeros((240, 320)), (160, 120), (50, 36), 0, 0, 360, [1], -1)
    for index in range(count):
        motion = np.array(cv2.getRotationMatrix2D((160, 120), 6 * index, 1), float)
        motion[:, 2] += 320 * (abs(speed * index % 1.2 - 0.6) - 0.3), 30 * np.sin(8 * speed * index)
        mask = cv2.warpAffine(shape, motion, (320, 240)) > 0.5
        rgb = np.where(mask[..., None], cv2.warpAffine(front, motion, (320, 240)), back) + rng.normal(0, 3, back.shape)
        depth = np.where(mask, 1200, np.linspace(3000, 2000, 240)[:, None]) + rng.normal(0, 5, mask.shape)
        yield (rgb.clip(0, 255).astype(np.uint8), depth.astype(np.uint16)), mask


def _same_points(grey: np.ndarray, past_grey: np.ndarray, metres: np.ndarray) -> tuple[tuple, tuple]:
    """The pixels that have depth, and where they were a frame before, by the camera's rigid motion alone.

    That comes from tracked corners, and not from the flow that the steadying uses, whose errors it would share.
    """
    corners = cv2.goodFeaturesToTrack(grey, 600, 0.005, 8, mask=(metres > 0).view(np.uint8))
    tracked, is_found, _ = cv2.calcOpticalFlowPyrLK(grey, past_grey, corners, corners.copy(), maxLevel=4)
    columns, rows = corners[is_found > 0].astype(int).T
    matrix = np.array([[KINECT.fx, 0, KINECT.cx], [0, KINECT.fy, KINECT.cy], [0, 0, 1]], float)
    _, rotation, shift, _ = cv2.solvePnPRansac(
        KINECT.points(columns, rows, metres[rows, columns]),
        tracked[is_found > 0],
        matrix,
        np.zeros(4),
        None,
        None,
        False,
        200,
        2,
    )
    rows, columns = np.nonzero(metres > 0)
    points = KINECT.points(columns, rows, metres[rows, columns]) @ cv2.Rodrigues(rotation)[0].T + shift.T
    across, down = np.rint(KINECT.pixels(points)).astype(int).T
    seen = (across >= 0) & (across < grey.shape[1]) & (down >= 0) & (down < grey.shape[0])
    return (rows[seen], columns[seen]), (down[seen], across[seen])
