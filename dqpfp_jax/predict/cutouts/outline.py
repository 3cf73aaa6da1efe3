"""Moves a map's outline onto the picture's own edges, and clears it of specks and pinholes."""

import cv2
import numpy as np
import scipy  # whose parts load on first use, so that a plain map does not wait for them

from dqpfp_jax.predict.cutouts.guided_filter import Plane, guided

RADII = (16, 5)  # in the network's pixels: first enough to reach a lost limb, then to follow a fine edge
EPSILON = 3e-5
TRUST = 0.5  # the share of its logit that a pixel keeps at each pass
DOUBT = 0.01  # no colour makes a pixel surer than 1 - DOUBT, so a sure map holds against a look-alike background
UNSURE = 1.5  # a logit
SPECK = 0.01  # of the largest part
PINHOLE = 0.002  # of the largest part
SURE_GAP = -3.0  # a hole in which a logit falls this low is a real gap, however small


def snapped(colours: np.ndarray, logits: np.ndarray, network_pixel: float) -> Plane:
    """Adds to each logit the evidence of its colour. `network_pixel` is the side of one, in these pixels."""
    guide = colours.astype(np.float32) / 255
    for radius in RADII:
        by_colour, by_place = guided(guide, scipy.special.expit(logits), radius * network_pixel, EPSILON)
        # Half of what the place alone explains is taken out again, or thin parts and corners would wear away.
        logits = TRUST * logits + _logit(by_colour) - _logit(by_place) / 2
    # Where the network is unsure, the fit copies the picture's texture, and the outline would be ragged.
    smooth = cv2.GaussianBlur(logits, (0, 0), network_pixel)
    is_unsure = (2 - 2 * cv2.GaussianBlur(np.abs(logits), (0, 0), network_pixel) / UNSURE).clip(0, 1)
    return logits + is_unsure * (smooth - logits)


def cleared(logits: Plane, is_found: np.ndarray) -> Plane:
    """Drops specks, and parts of which the plain map found nothing. Fills holes that are small and unsure."""
    _, parts, statistics, _ = cv2.connectedComponentsWithStats((logits > 0).view(np.uint8))
    areas = statistics[:, cv2.CC_STAT_AREA] * _touched(parts, is_found)
    areas[0] = 0
    kept = (areas > SPECK * areas.max())[parts]
    _, gaps, statistics, _ = cv2.connectedComponentsWithStats((~kept).view(np.uint8), connectivity=4)
    is_pinhole = (statistics[:, cv2.CC_STAT_AREA] <= PINHOLE * areas.max()) & ~_touched(gaps, logits < SURE_GAP)
    is_pinhole[0] = False
    return np.where(kept | is_pinhole[gaps], np.abs(logits), -np.abs(logits))  # A fixed value would show as a blot.


def _touched(labels: np.ndarray, region: np.ndarray) -> np.ndarray:
    return np.bincount(labels[region], minlength=labels.max() + 1) > 0


def _logit(probabilities: np.ndarray) -> np.ndarray:
    probabilities = probabilities.clip(0, 1)
    return np.log((probabilities + DOUBT) / (1 + DOUBT - probabilities))
