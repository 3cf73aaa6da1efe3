"""An outline to opacity and unmixed colour at full resolution, from I = alpha F + (1 - alpha) B."""

import cv2
import numpy as np

from dqpfp_jax.predict.cutouts.guided_filter import box_mean
from dqpfp_jax.runtime.threads import map_in_threads

SOLID = 2.0  # the logit from which a pixel is opaque
FEATHER = 2  # network pixels from the outline that add one to a logit, so that no doubt leaves a wide ghost
MIXED = 2.0  # working pixels, on either side of the outline, in which the two sides' colours may mix
NOISE = 3 * 3.0**2  # squared levels; two sides that differ by less tell nothing
# How much texture, and colour that is neither side's, count against the two-colour model.
OPACITY_CAUTION, COLOUR_CAUTION = 20, 0.5
TILE = 128


def matte(rgba: np.ndarray, colours: np.ndarray, small: np.ndarray, logits: np.ndarray, network_pixel: float) -> None:
    """Draws the object in `colours` onto a blank `rgba`. `small` is that picture at the working size of `logits`.

    Transparent pixels stay black, or the file would still hold what was cut away.
    """
    inside = (logits > 0).view(np.uint8)
    distances = np.where(inside, _distances(inside) - 0.5, 0.5 - _distances(1 - inside))
    opacity = 0.5 + (logits + distances / (FEATHER * network_pixel)) / (2 * SOLID)
    mixed = max(MIXED, network_pixel)
    # Only a steep outline has the object on one side and the background on the other.
    rise = cv2.morphologyEx(logits, cv2.MORPH_GRADIENT, np.ones((2 * round(1.5 * mixed) + 1,) * 2, np.uint8))
    nearness = (2.25 - 1.5 * np.abs(distances) / mixed).clip(0, 1) * (rise / SOLID - 0.5).clip(0, 1)
    sides = [_side(small, sign * distances / mixed, mixed) for sign in (1, -1)]
    outline = np.dstack([opacity, nearness]).astype(np.float32)

    down, across = np.divide(logits.shape, colours.shape[:2])

    def strip(top: int) -> None:
        for left in range(0, colours.shape[1], TILE):
            at = np.s_[top : top + TILE, left : left + TILE]
            tile = cv2.cvtColor(colours[at], cv2.COLOR_RGB2RGBA)
            place = np.array([[across, 0, (left + 0.5) * across - 0.5], [0, down, (top + 0.5) * down - 0.5]])
            prior, near = cv2.split(_enlarged(outline, place, tile))
            tile[..., 3] = prior.clip(0, 1) * 255
            if (edge := np.flatnonzero((near > 0) | (np.abs(prior - 0.5) < 0.5))).size:
                front, back = (_enlarged(side, place, tile).reshape(-1, 4).take(edge, axis=0) for side in sides)
                pixels = tile.reshape(-1, 4)
                pixels[edge] = _unmixed(pixels[edge, :3], prior.take(edge).clip(0, 1), near.take(edge), front, back)
            if (alpha := cv2.extractChannel(tile, 3)).any():
                rgba[at] = cv2.copyTo(tile, alpha)

    list(map_in_threads(strip, range(0, len(colours), TILE)))


def _side(colours: np.ndarray, depth_inside: np.ndarray, mixed: float) -> np.ndarray:
    """[H, W, 4]: the colour of one side nearby, and its variance. Pixels past the mixed band count the most."""
    weights = (depth_inside.clip(0, 1.5) ** 4).astype(np.float32)
    values = colours.astype(np.float32)
    moments = cv2.merge([values, cv2.transform(values * values, np.ones((1, 3)))]) * weights[..., None]

    def around(plane: np.ndarray) -> np.ndarray:
        near = box_mean(plane, round(2 * mixed))
        return near + box_mean(near, round(8 * mixed)) / 100  # the wide window serves where the narrow one is empty

    side = around(moments) / np.maximum(around(weights), 1e-9)[..., None]
    side[..., 3] = np.maximum(side[..., 3] - _dot(side[..., :3], side[..., :3]), 0)
    return side


def _unmixed(seen: np.ndarray, prior: np.ndarray, near: np.ndarray, front: np.ndarray, back: np.ndarray) -> np.ndarray:
    """[N, 4]. Opacity is where a colour lies between the two sides', as far as they are plain and differ."""
    contrast, offset = front[:, :3] - back[:, :3], seen - back[:, :3]
    strength = _dot(contrast, contrast)
    share = (_dot(offset, contrast) / (strength + 1e-6)).clip(0, 1)
    unexplained = offset - share[:, None] * contrast
    doubt = NOISE + share * front[:, 3] + (1 - share) * back[:, 3] + _dot(unexplained, unexplained)

    def towards_share(start: np.ndarray | float, weight: np.ndarray, caution: float) -> np.ndarray:
        moved = start + weight * strength / (strength + caution * doubt) * (share - start)
        return (1.1 * moved - 0.05).clip(0, 1)[:, None]  # stretched, or noise would leave a haze on both sides

    # A wrong opacity moves the outline. The background's colour can be taken out at less risk, and further in.
    alpha = towards_share(prior, near**4, OPACITY_CAUTION)
    cover = np.minimum(alpha, towards_share(1, near, COLOUR_CAUTION))
    alpha = np.minimum(alpha, 1 - (cover < 1) / 255)  # so that a wholly opaque pixel is always the picture's own
    # F = mean F + alpha (I - alpha mean F - (1 - alpha) mean B), from Forte and Pitié (2021).
    own = front[:, :3] + cover * (offset - cover * contrast)
    return np.rint(np.hstack([own, 255 * alpha])).clip(0, 255).astype(np.uint8)


def _enlarged(field: np.ndarray, place: np.ndarray, tile: np.ndarray) -> np.ndarray:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(field, place, tile.shape[1::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _distances(region: np.ndarray) -> np.ndarray:
    return np.minimum(cv2.distanceTransform(region, cv2.DIST_L2, 5), sum(region.shape) + 100)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("...c,...c->...", first, second)
