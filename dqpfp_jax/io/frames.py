"""A picture with whatever depth there is for it: a file, the depth inside a HEIC, another sensor's, or none."""

import dataclasses
import functools

import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.io.cameras import UNITS, Camera
from dqpfp_jax.io.decoding import Raster, decode, embedded_depth
from dqpfp_jax.io.depth import FULL_SCALE, clean_depth, depth_channel, likely_near
from dqpfp_jax.io.holes import Region
from dqpfp_jax.io.inputs import DepthOptions, UprightDepth, refuse_mistaken_depth, upright_depth
from dqpfp_jax.io.pixels import sample
from dqpfp_jax.io.registration import registered

USUAL_METRES = (0.1, 20)  # for the median distance, where the unit has to be told from the values
NEVER_MILLIMETRES = 0.9 * FULL_SCALE  # no sensor reaches that, but depth that was stretched to 16 bits does
SKY = 1e9


@dataclasses.dataclass(eq=False)
class Frame:
    picture: Raster
    depth: UprightDepth | None
    camera: Camera

    @functools.cached_property
    def depth_unit(self) -> float | None:
        """The metres in one step of depth, if it is metric."""
        if self.depth is None or self.depth.near == "high":
            return None
        return self.camera.depth_unit or _likely_unit(self.depth.stored, self.depth.holes)

    def metres(self) -> NDArray[np.float32] | None:
        """The measured distances at the depth's size, with NaN for holes."""
        return _metres(self.depth.stored, self.depth.holes, self.depth_unit) if self.depth and self.depth_unit else None


def lay_out(picture: Raster, depth: Raster | None, options: DepthOptions, camera: Camera) -> Frame:
    if camera.intrinsics:
        camera.intrinsics.require_fit(picture.shape, "intrinsics", picture.label)
    if depth is None:
        # The levels inside a HEIC span the scene's own range, so they have no unit and no holes.
        inside = embedded_depth(picture)
        upright = upright_depth(picture, inside[0], DepthOptions(inside[1], "value")) if inside else None
        return Frame(picture, upright, Camera(camera.intrinsics))
    if options.near == "auto":
        options = dataclasses.replace(options, near="low" if camera.depth_unit else likely_near(depth))
    if options.near == "high" and (camera.depth_unit or camera.depth_intrinsics):
        raise InputError(f"{depth.label} is read as disparity. Only distances have a unit, or can be registered.")
    if camera.depth_intrinsics:
        return _in_the_pictures_view(picture, depth, options, camera)
    return Frame(picture, upright_depth(picture, depth, options), camera)


def _in_the_pictures_view(picture: Raster, depth: Raster, options: DepthOptions, camera: Camera) -> Frame:
    assert camera.intrinsics and camera.depth_intrinsics
    refuse_mistaken_depth(picture, depth)
    camera.depth_intrinsics.require_fit(depth.shape, "depth_intrinsics", depth.label)
    stored, holes = depth_channel(depth), clean_depth(depth, near="low", zero=options.zero).holes
    if not (unit := camera.depth_unit or (1 if holes.all() else _likely_unit(stored, holes))):
        raise InputError(f"{depth.label} does not look like metres or millimetres. Give {setting('depth_unit')}.")
    pose = np.array(camera.depth_pose)
    moved = registered(_metres(stored, holes, unit), camera.depth_intrinsics, pose, camera.intrinsics, picture.shape)
    if np.isnan(moved).all() and not holes.all():
        raise InputError(f"none of {depth.label} falls into {picture.label}. Check {setting('depth_offset')}.")
    raster = decode(moved / unit, "depth")._replace(label=depth.label, orientation=picture.orientation)
    upright = upright_depth(picture, raster, DepthOptions("low", aspect="stretch"))
    return Frame(picture, upright, Camera(camera.intrinsics, depth_unit=unit))


def _metres(stored: np.ndarray, holes: Region, unit: float) -> NDArray[np.float32]:
    """A sensor writes the largest 16-bit value for "out of range", and a renderer a larger one for the sky."""
    is_measured = ~holes & (stored > 0) & (stored != FULL_SCALE) & (stored < SKY)
    return np.where(is_measured, stored * np.float32(unit), np.float32(np.nan))


def _likely_unit(stored: np.ndarray, holes: Region) -> float | None:
    """Metres or millimetres, if either puts the scene at a sensor's range. Depth that was normalised has no unit."""
    some = _metres(sample(stored), sample(holes), 1)
    some = some[some > 0]
    if stored.dtype == np.uint8 or not some.size:
        return None
    if stored[~holes].max() in (1, 255) or np.quantile(some, 0.999) > NEVER_MILLIMETRES:
        return None
    units = [UNITS["mm"]] if stored.dtype == np.uint16 else [UNITS["m"], UNITS["mm"]]
    return next((unit for unit in units if USUAL_METRES[0] <= np.median(some) * unit <= USUAL_METRES[1]), None)
