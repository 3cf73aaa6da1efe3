"""A picture with whatever depth there is for it: a file, the depth inside a HEIC, another sensor's, or none."""

import dataclasses
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.io.cameras import UNITS, Camera
from dqpfp_jax.io.decoding import Raster, decode, embedded_depth
from dqpfp_jax.io.depth import FULL_SCALE, clean_depth, likely_near
from dqpfp_jax.io.inputs import DepthOptions, UprightDepth, refuse_mistaken_depth, upright_depth
from dqpfp_jax.io.pixels import sample
from dqpfp_jax.io.registration import registered

USUAL_METRES = (0.1, 20)  # for the median distance, where the unit has to be told from the values
NEVER_MILLIMETRES = 0.9 * FULL_SCALE  # no sensor reaches that, but depth that was stretched to 16 bits does


class Frame(NamedTuple):
    picture: Raster
    depth: UprightDepth | None
    depth_unit: float | None = None  # the metres in one step of depth, if it is metric
    camera: Camera = Camera()

    def metres(self) -> NDArray[np.float32] | None:
        """The measured distances at the depth's size, with NaN for holes."""
        if self.depth is None or self.depth_unit is None:
            return None
        return np.where(self.depth.holes, np.nan, self.depth.values * self.depth_unit).astype(np.float32)


def lay_out(picture: Raster, depth: Raster | None, options: DepthOptions, camera: Camera) -> Frame:
    if camera.intrinsics:
        camera.intrinsics.require_fit(picture.shape, "intrinsics", picture.label)
    if depth is None:
        if not (inside := embedded_depth(picture)):
            return Frame(picture, None, None, camera)
        # Its levels span the scene's own range, so they have no unit and no holes.
        return Frame(picture, upright_depth(picture, inside[0], DepthOptions(inside[1], "value")), None, camera)
    if options.near == "auto":
        options = dataclasses.replace(options, near="low" if camera.depth_unit else likely_near(depth))
    if options.near == "high" and (camera.depth_unit or camera.depth_intrinsics):
        raise InputError(f"{depth.label} is read as disparity. Only distances have a unit, or can be registered.")
    if camera.depth_intrinsics:
        refuse_mistaken_depth(picture, depth)
        return _in_the_pictures_view(picture, depth, options, camera)
    upright = upright_depth(picture, depth, options)
    unit = camera.depth_unit or (_likely_unit(depth, upright.values, upright.holes) if options.near == "low" else None)
    return Frame(picture, upright, unit, camera)


def _in_the_pictures_view(picture: Raster, depth: Raster, options: DepthOptions, camera: Camera) -> Frame:
    assert camera.intrinsics and camera.depth_intrinsics
    camera.depth_intrinsics.require_fit(depth.shape, "depth_intrinsics", depth.label)
    values, holes, _ = clean_depth(depth, near="low", zero=options.zero)
    if not (unit := camera.depth_unit or (1 if holes.all() else _likely_unit(depth, values, holes))):
        raise InputError(f"{depth.label} does not look like metres or millimetres. Give {setting('depth_unit')}.")
    metres = np.where(holes, np.nan, values * unit)
    moved = registered(metres, camera.depth_intrinsics, np.array(camera.depth_pose), camera.intrinsics, picture.shape)
    if np.isnan(moved).all() and not holes.all():
        raise InputError(f"none of {depth.label} falls into {picture.label}. Check {setting('depth_offset')}.")
    raster = decode(moved / unit, "depth")._replace(label=depth.label, orientation=picture.orientation)
    return Frame(picture, upright_depth(picture, raster, DepthOptions("low", aspect="stretch")), unit, camera)


def _likely_unit(depth: Raster, values: np.ndarray, holes: np.ndarray) -> float | None:
    """Metres or millimetres, if either puts the scene at a sensor's range. Depth that was normalised has no unit."""
    some = sample(values)[~sample(holes)]
    some = some[some < FULL_SCALE]  # which a sensor writes for "out of range"
    if depth.pixels.dtype == np.uint8 or not some.size:
        return None
    if depth.pixels.max() in (1, 255) or np.quantile(some, 0.999) > NEVER_MILLIMETRES:
        return None
    units = [UNITS["mm"]] if depth.pixels.dtype == np.uint16 else [UNITS["m"], UNITS["mm"]]
    return next((unit for unit in units if USUAL_METRES[0] <= np.median(some) * unit <= USUAL_METRES[1]), None)
