"""Whether a set's depth lies over its pictures. One pair is weak evidence, so the pairs' correlations are averaged."""

from collections.abc import Sequence

import cv2
import numpy as np

from dqpfp_jax.io.alignment import EDGE_SIZE, edge_field

ZOOMS = 1.04 ** np.arange(-14, 15)
MAX_SHIFT = 24  # pixels of EDGE_SIZE
SLACK = 3  # pixels of EDGE_SIZE by which honest outlines miss
MIN_GAIN = 1.5  # of the best fit over the depth as it lies
# In deviations of the correlations over all zooms and shifts.
CLEAR_FIT = 7
CHANCE_FIT = 4
MIN_PAIRS = 4  # to say that nothing fits

_SHIFTS = np.arange(-MAX_SHIFT, MAX_SHIFT + 1)
_CENTRE = (EDGE_SIZE - 1) / 2


def misregistration(pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> str | None:
    """How the depth's edges miss the pictures', if they do. A pair is a picture and its depth, without holes."""
    if not pairs or not (correlations := _correlations(pairs)).any():
        return None
    fits = correlations / correlations.std()
    is_slight = np.abs(_SHIFTS) <= SLACK
    as_it_lies = fits[np.ix_(np.abs(ZOOMS - 1) * _CENTRE <= SLACK, is_slight, is_slight)].max()
    if fits.max() > max(CLEAR_FIT, MIN_GAIN * as_it_lies):
        index, row, column = np.unravel_index(fits.argmax(), fits.shape)
        shift = np.hypot(_SHIFTS[row], _SHIFTS[column]) / EDGE_SIZE
        cause = f"they fit when zoomed {ZOOMS[index]:.1f} times and moved by {shift:.0%} of the frame"
    elif as_it_lies < CHANCE_FIT and len(pairs) >= MIN_PAIRS:
        cause = "it may be mirrored, or belong to other frames"
    else:
        return None
    return f"the depth's edges miss the pictures': {cause}. Register the depth to the colour camera."


def _correlations(pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """[zoom, shift down, shift across], summed over the pairs."""
    padded = (EDGE_SIZE + 32,) * 2
    spectra = np.zeros((len(ZOOMS), *padded), np.complex64)
    for rgb, depth in pairs:
        picture, edges = np.fft.fft2(edge_field(rgb) @ [1, 1j], padded), edge_field(depth).astype(np.float32)
        for index, zoom in enumerate(ZOOMS):
            zoomed = cv2.warpAffine(edges, cv2.getRotationMatrix2D((_CENTRE, _CENTRE), 0, zoom), edges.shape[:2])
            unit = zoomed.view(np.complex64)[..., 0] / max(float(np.linalg.norm(zoomed)), 1e-30)
            spectra[index] += picture * np.fft.fft2(unit, padded).conj()
    return np.fft.ifft2(spectra).real[:, _SHIFTS[:, None], _SHIFTS]
