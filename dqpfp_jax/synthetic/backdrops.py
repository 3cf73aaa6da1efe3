"""Places with nothing salient in them: a view of a real room, a bare surface, and a table."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from dqpfp_jax.synthetic.planes import Plane, Scene, resized, smooth_noise

SURVEY_SIDE = 48  # The steps of 8-bit depth average out at this size.


class Backdrop(NamedTuple):
    rgb: NDArray[np.uint8]
    distance: Plane  # about 1 at the nearest point, and infinite past the sensor's range
    support: NDArray[np.bool_]  # SURVEY_SIDE square: floors and table tops, on which an object can rest
    pitch: float = 0  # how much nearer an upright thing comes, as a share of its distance, over the picture's height


def view_of_room(rgb: NDArray[np.uint8], nearness: NDArray[np.uint16], side: int, rng: Generator) -> Backdrop:
    """A random part of a real RGB-D frame. The frame's depth has no unit, so it is given a room's proportions."""
    height, width = (len(rgb) * np.minimum(1, rng.uniform(0.5, 1.15) * np.exp(rng.uniform(-0.15, 0.15, 2)))).astype(int)
    top, left = rng.integers(0, len(rgb) - np.array([height, width]) + 1)
    window = np.s_[top : top + height, left : left + width]
    rgb, farness = resized(rgb[window], side), 1 - resized(nearness[window], side) / np.float32(65535)
    if rng.random() < 0.5:
        rgb, farness = rgb[:, ::-1], farness[:, ::-1]
    distance = 1 + np.float32(rng.uniform(1.5, 4)) * farness
    return Backdrop(rgb.copy(), distance, facing_up(distance), pitch=rng.uniform(0, 0.25))


def facing_up(distance: Plane) -> NDArray[np.bool_]:
    """Where the surface comes steadily nearer towards the bottom of the picture, and hardly at all to the sides."""
    down, across = np.gradient(-np.log(cv2.resize(distance, (SURVEY_SIDE,) * 2, interpolation=cv2.INTER_AREA)))
    is_level = (down * SURVEY_SIDE > 0.6) & (down * SURVEY_SIDE < 4) & (np.abs(across) < down)
    return cv2.erode(is_level.view(np.uint8), np.ones((3, 3), np.uint8)) > 0


def bare_surface(donor: Scene, rng: Generator) -> Backdrop:
    """Ground or a wall, in the texture of the donor's background."""
    side = len(donor.mask)
    down, across = np.ogrid[0 : 1 : side * 1j, -0.5 : 0.5 : side * 1j]  # type: ignore[misc]
    recession = rng.uniform(0.15, 0.75)
    # A plane's disparity is linear in the picture's coordinates.
    disparity = (1 - recession * (1 - down + rng.uniform(-0.3, 0.3) * across)).astype(np.float32)
    disparity *= 1 + np.float32(rng.uniform(0, 0.1) ** 2) * smooth_noise(rng, side, rng.integers(4, 32))
    support = np.zeros((SURVEY_SIDE,) * 2, bool)
    support[SURVEY_SIDE // 3 : -SURVEY_SIDE // 10, SURVEY_SIDE // 5 : -SURVEY_SIDE // 5] = True
    return Backdrop(_background_texture(donor, rng), 1 / disparity, support, pitch=rng.uniform(0.1, 1))


def table_before(behind: NDArray[np.uint8], donor: Scene, rng: Generator) -> Backdrop:
    """A plain top, seen from above, with the picture `behind` around it."""
    surface, side = bare_surface(donor, rng), len(behind)
    contrast = rng.uniform(0.2, 1) ** 3
    colour = np.array(cv2.mean(surface.rgb)[:3]) * 0.5 + rng.uniform(20, 110)
    top = cv2.transform(surface.rgb, np.column_stack([contrast * np.eye(3), (1 - contrast) * colour]))
    far_edge = np.column_stack(
        [0.5 + rng.uniform(0.15, 0.7, 2) * [-1, 1], rng.uniform(-0.1, 0.3) + rng.normal(0, 0.03, 2)]
    )
    near_edge = np.column_stack([0.5 + rng.uniform(0.55, 1.3, 2) * [1, -1], [1.05, 1.05]])
    corners = (side * np.vstack([far_edge, near_edge])).astype(np.int32)
    is_table = cv2.fillConvexPoly(np.zeros((side, side), np.uint8), corners, (1,))
    beyond = surface.distance * np.float32(np.inf if rng.random() < 0.4 else rng.uniform(1.3, 2.5))
    return surface._replace(
        rgb=np.asarray(cv2.copyTo(top, is_table, behind.copy()), np.uint8),
        distance=np.where(is_table, surface.distance, beyond),
        support=surface.support & (resized(is_table, SURVEY_SIDE) > 0),
    )


def with_foreground(backdrop: Backdrop, other: Backdrop, rng: Generator) -> Backdrop:
    """The nearest furniture of another room, before this one. It is near and pasted, and yet it is not salient."""
    nearest = np.quantile(other.distance[::8, ::8], rng.uniform(0.08, 0.3))
    is_taken = (other.distance < nearest).view(np.uint8)
    distance = other.distance * np.float32(rng.uniform(0.6, 1) * backdrop.distance.min() / nearest)
    return backdrop._replace(
        rgb=np.asarray(cv2.copyTo(other.rgb, is_taken, backdrop.rgb.copy()), np.uint8),
        distance=np.where(is_taken, distance, backdrop.distance),
        support=np.where(resized(is_taken, SURVEY_SIDE), other.support, backdrop.support),
    )


def _background_texture(donor: Scene, rng: Generator) -> NDArray[np.uint8]:
    """The largest square without the donor's object, scaled, and mirrored until it fills the picture."""
    side = len(donor.mask)
    is_free = np.pad(resized(donor.mask, SURVEY_SIDE) == 0, 1)
    room = cv2.distanceTransform(is_free.view(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]
    centre = (np.array(np.unravel_index(room.argmax(), room.shape)) + 0.5) * side / SURVEY_SIDE
    reach = max(room.max() - 1, 1) * side / SURVEY_SIDE
    (top, left), (bottom, right) = (centre - reach).clip(0).astype(int), np.ceil(centre + reach).astype(int)
    turn = cv2.getRotationMatrix2D((reach, reach), rng.choice([0, rng.uniform(0, 360)]), 2 ** rng.uniform(-1.2, 1.3))
    patch = donor.rgb[top:bottom, left:right]
    return np.asarray(cv2.warpAffine(patch, turn, (side, side), borderMode=cv2.BORDER_REFLECT), np.uint8)
