"""The S-measure (Fan, Cheng, Liu, Li and Borji, 2017)."""

import math

import numpy as np

from dqpfp_jax.scores.comparison import EPSILON, Comparison, Window


def s_measure(comparison: Comparison) -> float:
    """S = (S_object + S_region) / 2, each an average weighted by area."""
    background, foreground = comparison.counts
    values, area = comparison.values, comparison.saliency.size
    if not foreground.any():
        return float(background @ (1 - values) / area)
    if not background.any():
        return float(foreground @ values / area)
    objects = foreground.sum() * _object_similarity(foreground, values)
    objects += background.sum() * _object_similarity(background, 1 - values)
    regions = sum(
        counts.sum() * _region_similarity(comparison, block, counts)
        for block, counts in zip(comparison.blocks, comparison.block_counts, strict=True)
        if counts.any()
    )
    return max(0.0, float(objects + regions) / (2 * area))


def _object_similarity(counts: np.ndarray, values: np.ndarray) -> float:
    """2 x / (x^2 + 1 + sigma): high where the values are near 1 and even."""
    area = counts.sum()
    mean = counts @ values / area
    deviation = math.sqrt(counts @ (values - mean) ** 2 / max(area - 1, 1))
    return 2 * mean / (mean**2 + 1 + deviation)


def _region_similarity(comparison: Comparison, block: Window, counts: np.ndarray) -> float:
    """SSIM without its constants, 4 x y sigma_xy / ((x^2 + y^2) (sigma_x^2 + sigma_y^2)), of map x and mask y."""
    map_counts, mask_counts = counts.sum(axis=0), counts.sum(axis=1)
    area = mask_counts.sum()
    map_mean, mask_mean = map_counts @ comparison.values / area, mask_counts[1] / area
    if counts.max() == area and 0 < map_mean < 1:
        # Flat grey on a flat mask scores 1 if its mean is exact, and 0 if rounding leaves it a trace of variance.
        map_mean = comparison.pixel_mean(block)
    map_offsets, mask_offsets = comparison.values - map_mean, np.arange(2) - mask_mean
    freedom = max(area - 1, 1)
    covariance = mask_offsets @ counts @ map_offsets / freedom
    variances = (map_counts @ map_offsets**2 + mask_counts @ mask_offsets**2) / freedom
    numerator = 4 * map_mean * mask_mean * covariance
    denominator = (map_mean**2 + mask_mean**2) * variances
    return numerator / (denominator + EPSILON) if denominator else 1.0
