"""A running mean of each point's logits, carried along by optical flow. It sees past frames only."""

import cv2
import numpy as np

MEMORY = 12  # the most frames that the past counts for, against the present one
MISMATCH = 30  # grey levels by which a point may differ from its past before that is forgotten
SHEAR, SHEAR_AT_OUTLINE = 0.5, 0.15  # how much the flow may stretch a neighbourhood, and still be believed
CUT = 0.5  # A frame whose detail agrees less with the last one's, after the flow, starts afresh.
GRAIN = 4.0  # squared levels of detail, which are noise and cannot show a cut
LEAST_SIZE = 64  # The flow's patches need some room.


class Steadier:
    """Takes the frames of one recording, in order."""

    def __init__(self) -> None:
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self._flow.setFinestScale(1)
        self._past: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    def __call__(self, rgb: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """`rgb` is the network's input, and `logits` its answer."""
        counts = np.zeros_like(logits)
        if self._past is not None:
            past_rgb, past_logits, past_counts = self._past
            sources = self._sources(rgb, past_rgb)
            moved_rgb, moved_logits = (
                cv2.remap(each, *sources, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
                for each in (past_rgb, past_logits)
            )
            now, before = rgb.astype(np.float32), moved_rgb.astype(np.float32)
            if _agreement(now, before) >= CUT:
                moved_counts = cv2.remap(past_counts, *sources, cv2.INTER_LINEAR)  # none for what has come into view
                counts = np.minimum(moved_counts, MEMORY) * _is_unchanged(now, before)
                counts *= _is_rigid(sources, _outline(logits) & _outline(moved_logits))
                logits = (counts * moved_logits + logits) / (counts + 1)
        self._past = rgb, logits, counts + 1
        return logits

    def _sources(self, rgb: np.ndarray, past_rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The column and the row at which each pixel was in the last frame."""
        size, side = len(rgb), max(len(rgb), LEAST_SIZE)
        now, before = (cv2.resize(cv2.cvtColor(each, cv2.COLOR_RGB2GRAY), (side, side)) for each in (rgb, past_rgb))
        flow = cv2.resize(self._flow.calc(now, before, None), (size, size)) * (size / side)  # type: ignore[call-overload]
        rows, columns = np.indices((size, size), np.float32)
        return columns + flow[..., 0], rows + flow[..., 1]


def _is_unchanged(now: np.ndarray, before: np.ndarray) -> np.ndarray:
    """From 1 down to 0 where the flow has failed, or something was uncovered."""
    change = now - before
    change -= np.median(change[::4, ::4], axis=(0, 1), keepdims=True)  # the camera's own exposure
    mismatch = cv2.blur(np.abs(change).max(axis=2), (5, 5))
    return np.exp(-(np.minimum(mismatch / MISMATCH, 2.5) ** 4))


def _is_rigid(sources: tuple[np.ndarray, np.ndarray], is_outline: np.ndarray) -> np.ndarray:
    """From 1 down to 0 where things slide past each other. The flow smears there, and an outline would trail."""
    reach = max(2, len(is_outline) // 32)
    places = np.indices(is_outline.shape, np.float32)[::-1]
    stretch = sum(_span(source - place, reach) for source, place in zip(sources, places, strict=True)) / (2 * reach)
    return 1 / (1 + (stretch / np.where(is_outline, SHEAR_AT_OUTLINE, SHEAR).astype(np.float32)) ** 4)


def _outline(logits: np.ndarray) -> np.ndarray:
    return _span((logits > 0).view(np.uint8), max(2, len(logits) // 64)) > 0


def _span(values: np.ndarray, reach: int) -> np.ndarray:
    return cv2.morphologyEx(values, cv2.MORPH_GRADIENT, np.ones((2 * reach + 1,) * 2, np.uint8))


def _agreement(now: np.ndarray, before: np.ndarray) -> float:
    """Of the detail, since the flow can lay one scene's broad shapes over another's."""
    wide = max(5, len(now) // 15)
    first, second = (cv2.blur(each, (3, 3)) - cv2.blur(each, (wide, wide)) for each in (now, before))
    return float(1 - np.mean((first - second) ** 2) / (np.mean(first**2) + np.mean(second**2) + GRAIN))
