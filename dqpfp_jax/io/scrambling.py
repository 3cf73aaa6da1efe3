"""Refuses depth whose bytes were split, swapped, wrapped or cut on the way from the sensor."""

import numpy as np

from dqpfp_jax.errors import InputError
from dqpfp_jax.io.decoding import Raster
from dqpfp_jax.io.depth import depth_channel
from dqpfp_jax.io.pixels import sample

LINES = 24  # rows, and as many columns, on which neighbours are compared
MIN_PIXELS = 10_000  # in fewer, neighbours are far apart, and honest depth is rough too
MAX_ROUGHNESS = 0.38
MAX_SEAMS = 0.2
MAX_BEND = 3  # between the slopes on the two sides of a seam
CUT_PEAK = 40  # the high byte of 10 m in millimetres
MIN_LEVELS = 14
RAW_DEPTH = "Give the sensor's own values in one channel, as a 16-bit PNG or a .npy file."


def refuse_scrambled(depth: Raster) -> None:
    values = depth_channel(depth)
    if depth.alpha is not None and _is_second_byte(sample(depth.alpha), sample(values)):
        raise InputError(
            f"{depth.label} has a last channel that is not transparency, as when each value is split into bytes."
            f" {RAW_DEPTH}"
        )
    if values.dtype == np.uint8 and _is_high_byte(values, is_colour_read=not depth.content and depth.pixels.ndim == 3):
        raise InputError(
            f"{depth.label} has values up to {values.max()} only, as 16-bit depth has after an 8-bit read. Give the"
            " 16-bit file's path, or read it with cv2.IMREAD_UNCHANGED."
        )
    if values.size < MIN_PIXELS:
        return
    rows, columns = _lines(values), _lines(values.T)
    is_noise = _roughness(rows) > MAX_ROUGHNESS or (values.dtype == np.float32 and _has_noise_for_exponents(rows))
    if is_noise or max(_seams(rows), _seams(columns)) > MAX_SEAMS:
        raise InputError(
            f"{depth.label} is too rough to be depth, as when its bytes are swapped or its values have wrapped around"
            f" in too small a type. {RAW_DEPTH}"
        )


def _is_second_byte(alpha: np.ndarray, values: np.ndarray) -> bool:
    """Transparency is 0 or opaque, but for an outline."""
    if alpha.dtype != np.uint8 or np.ptp(alpha) == 0 or np.array_equal(alpha, values):
        return False
    return bool(np.mean((alpha > 0) & (alpha < 255)) > 0.25 and alpha.max() > 1 and np.ptp(alpha[alpha > 0]) > 0)


def _is_high_byte(values: np.ndarray, *, is_colour_read: bool) -> bool:
    if sample(values).max() >= CUT_PEAK or not values.min() < values.max() < CUT_PEAK:
        return False
    levels = np.count_nonzero(np.bincount(sample(values).ravel())[1:])
    return bool(is_colour_read or (2 < levels < MIN_LEVELS and values.size >= MIN_PIXELS))


def _lines(values: np.ndarray) -> np.ndarray:
    """Some rows, thinned to under 1,024 pixels, closed up over what may be holes, and padded with NaN."""
    with np.errstate(invalid="ignore"):  # swapped bytes make signalling NaNs
        lines = values[:: max(1, len(values) // LINES), :: values.shape[1] // 1024 + 1].astype(np.float64)
    is_known = (np.abs(lines) < 1e30) & (lines != 0)
    known = lines[is_known]
    is_known &= (lines > known.min(initial=np.inf)) & (lines < known.max(initial=-np.inf))  # markers and saturation
    closed_up = np.full(lines.shape, np.nan)
    closed_up[np.arange(lines.shape[1]) < is_known.sum(axis=1, keepdims=True)] = lines[is_known]
    return closed_up


def _roughness(lines: np.ndarray) -> float:
    """The share of neighbours that differ by more than distant pixels typically do: 0.5 in noise, near 0 in depth."""
    known = lines[~np.isnan(lines)]
    steps = np.abs(np.diff(lines)).ravel()
    steps = steps[~np.isnan(steps)]
    if steps.size < 500:
        return 0.0
    typical = np.median(np.abs(known - np.roll(known, int(0.38 * known.size))))
    is_noisy_wall = np.mean(0.2 * np.abs(known) >= typical) >= 0.5
    return 0.0 if is_noisy_wall else float(np.mean(steps > typical))


def _has_noise_for_exponents(lines: np.ndarray) -> bool:
    """Floats with swapped bytes leap about among all the powers of ten."""
    powers = np.log10(np.abs(lines[np.abs(lines) > 0]))
    return len(np.unique(np.rint(powers))) > 20 and bool(np.mean(np.abs(np.diff(powers)) > 6) > 0.02)


def _seams(lines: np.ndarray) -> float:
    """How often in a line a slope runs off one end of the range and goes on from the other. An outline does not."""
    reach = max(3, lines.shape[1] // 60)
    if np.isnan(lines).all() or lines.shape[1] <= 2 * reach + 1:
        return 0.0
    span = np.nanmax(lines) - np.nanmin(lines)
    row, column = np.nonzero(np.abs(np.diff(lines)[:, reach:-reach]) > 0.75 * span)
    if not row.size:
        return 0.0
    around = lines[row[:, None], column[:, None] + np.arange(2 * reach + 2)]
    steps = np.diff(around)
    jump = steps[:, reach]
    before, after = (-np.sign(jump) * side.sum(axis=1) for side in (steps[:, :reach], steps[:, reach + 1 :]))
    slope = np.minimum(before, after)
    is_even = (slope > 0) & (np.maximum(before, after) <= MAX_BEND * slope) & (span - np.abs(jump) <= slope)
    is_smooth = (np.minimum(np.abs(steps), span - np.abs(steps)) <= 0.25 * span).all(axis=1)  # no speck is near
    return np.count_nonzero(is_even & is_smooth) / len(lines)
