"""What a depth file does not say of its camera: the intrinsics, the unit, and where the depth sensor sat."""

import dataclasses
import json
import math
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.runtime.paths import local_path

Numbers = str | os.PathLike | Sequence[float] | Sequence[Sequence[float]] | np.ndarray

UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001}
OFF_CENTRE = 0.15  # of the side. Intrinsics for another resolution or orientation put the centre further out.
FIELD_OF_VIEW = (3, 150)  # degrees
MOST_STRETCH = 1.5  # between the two focal lengths
LONGEST_OFFSET = 1.0  # metres
_MOST_CHARACTERS = 100_000


class Intrinsics(NamedTuple):
    """A pinhole camera, in pixels. The centre of the first pixel is at 0, 0."""

    fx: float
    fy: float
    cx: float
    cy: float

    def require_fit(self, shape: tuple[int, ...], name: str, label: str) -> None:
        """`name` is the setting that gave them, and `label` the picture or depth of this shape."""
        height, width = shape[:2]
        field = math.degrees(2 * math.atan(max(width / self.fx, height / self.fy) / 2))
        if max(abs(self.cx / width - 0.5), abs(self.cy / height - 0.5)) > OFF_CENTRE:
            problem = f"the centre would be at {self.cx:g}, {self.cy:g}"
        elif not FIELD_OF_VIEW[0] < field < FIELD_OF_VIEW[1]:
            problem = f"the view would be {field:.0f} degrees wide"
        else:
            return
        raise InputError(
            f"{setting(name)} do not fit {label}, which is {width} x {height}: {problem}. Give fx,fy,cx,cy in"
            " pixels, for this size and upright."
        )

    def resized(self, shape: tuple[int, ...], new_shape: tuple[int, ...]) -> "Intrinsics":
        down, across = new_shape[0] / shape[0], new_shape[1] / shape[1]
        return Intrinsics(
            self.fx * across, self.fy * down, (self.cx + 0.5) * across - 0.5, (self.cy + 0.5) * down - 0.5
        )

    def points(self, columns: np.ndarray, rows: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """[N, 3]: x to the right, y down and z ahead."""
        across, down = (columns - self.cx) / self.fx, (rows - self.cy) / self.fy
        return np.column_stack([across * distances, down * distances, distances])

    def pixels(self, points: np.ndarray) -> np.ndarray:
        """[N, 2]: the inverse of `points`."""
        return points[:, :2] / points[:, 2:] * [self.fx, self.fy] + [self.cx, self.cy]


@dataclasses.dataclass(frozen=True, init=False)
class Camera:
    """The calibration that is needed to measure objects in 3D, or to align depth with the image.

    Args:
        intrinsics: The colour camera's (fx, fy, cx, cy) in pixels, its 3 x 3 matrix, or a file that holds either.
        depth_unit: "m", "cm", "mm", or the size of one depth step in metres. By default it is guessed from the values.
        depth_intrinsics: The depth sensor's intrinsics, if its depth is not yet aligned with the image.
        depth_offset: That sensor's position (x, y, z) in metres, measured from the colour camera, or the 4 x 4 matrix
            from the sensor's coordinates to the camera's.
    """

    intrinsics: Intrinsics | None
    depth_unit: float | None
    depth_intrinsics: Intrinsics | None
    depth_pose: tuple[tuple[float, ...], ...] | None  # [R | t]

    def __init__(
        self,
        intrinsics: Numbers | None = None,
        *,
        depth_unit: str | float | None = None,
        depth_intrinsics: Numbers | None = None,
        depth_offset: Numbers | None = None,
    ) -> None:
        given = {"intrinsics": intrinsics, "depth_intrinsics": depth_intrinsics, "depth_offset": depth_offset}
        lacking = [setting(name) for name, value in given.items() if value is None]
        if lacking and (depth_intrinsics is not None or depth_offset is not None):
            raise InputError(f"to bring depth into the picture's view, give {' and '.join(lacking)} too.")
        vars(self).update(
            intrinsics=None if intrinsics is None else _intrinsics(intrinsics, "intrinsics"),
            depth_unit=None if depth_unit is None else _unit(depth_unit),
            depth_intrinsics=None if depth_intrinsics is None else _intrinsics(depth_intrinsics, "depth_intrinsics"),
            depth_pose=None if depth_offset is None else _pose(depth_offset),
        )

    def for_the_map(self) -> tuple:
        """What of it can change a map. The picture's intrinsics do so only where depth is registered with them."""
        if self.depth_intrinsics:
            return dataclasses.astuple(self)
        return (self.depth_unit,) if self.depth_unit else ()


def _intrinsics(given: Numbers, name: str) -> Intrinsics:
    numbers = _numbers(given, name)
    if len(numbers) in (9, 16):
        matrix = numbers.reshape(math.isqrt(len(numbers)), -1)[:3, :3]
        matrix = matrix.T if matrix[2, 0] else matrix  # Open3D and ARKit save it by columns
        numbers = matrix[[0, 1, 0, 1], [0, 1, 2, 2]]
    if len(numbers) != 4:
        raise InputError(f"{setting(name)} has {len(numbers)} numbers. Give fx,fy,cx,cy, or a 3 x 3 matrix.")
    found = Intrinsics(*numbers.tolist())
    if not 0 < max(found.fx, found.fy) < MOST_STRETCH * min(found.fx, found.fy):
        raise InputError(
            f"{setting(name)} has the focal lengths {found.fx:g} and {found.fy:g}, which must be positive and about"
            " equal. The order is fx,fy,cx,cy."
        )
    return found


def _pose(given: Numbers) -> tuple[tuple[float, ...], ...]:
    numbers, name = _numbers(given, "depth_offset"), setting("depth_offset")
    if len(numbers) not in (3, 12, 16):
        raise InputError(f"{name} has {len(numbers)} numbers. Give x,y,z in metres, or a 4 x 4 matrix.")
    pose = np.column_stack([np.eye(3), numbers]) if len(numbers) == 3 else numbers[:12].reshape(3, 4)
    is_rotation = np.allclose(pose[:, :3] @ pose[:, :3].T, np.eye(3), atol=0.01) and np.linalg.det(pose[:, :3]) > 0
    if not is_rotation or numbers[12:15].any():
        raise InputError(f"{name} is not a rigid motion. Give it by rows, with the rotation and then the translation.")
    if (length := np.linalg.norm(pose[:, 3])) >= LONGEST_OFFSET:
        raise InputError(f"{name} puts the two cameras {length:g} m apart. Give it in metres.")
    return tuple(map(tuple, pose.tolist()))


def _unit(given: str | float) -> float:
    try:
        metres = float(UNITS.get(str(given), given))
    except (TypeError, ValueError):
        metres = math.nan
    if not 0 < metres <= 1:
        raise InputError(
            f"{setting('depth_unit')} is m, cm, mm or the metres in one step of depth, such as 0.0002, not {given!r}"
        )
    return metres


def _numbers(given: Numbers, name: str) -> np.ndarray:
    """Flat and finite, from an array, from text with commas or spaces, or from a file of such text or of JSON."""
    try:
        numbers = np.array(_parsed(given) if isinstance(given, str | os.PathLike) else given, float).ravel()
    except (ValueError, TypeError, KeyError):
        numbers = np.array([math.nan])
    if not np.isfinite(numbers).all():
        raise InputError(
            f"{setting(name)} takes numbers with commas between them, or a file that holds only those or JSON with fx,"
            f" fy, cx and cy. {str(given)[:200]!r} is neither."
        )
    return numbers


def _parsed(given: str | os.PathLike) -> Any:
    text = os.fspath(given)
    if os.path.isfile(file := local_path(text)):  # noqa: PTH113, since pathlib raises for a long name
        with file.open(encoding="utf-8-sig") as stream:
            text = stream.read(_MOST_CHARACTERS)
    if not text.lstrip().startswith(("{", "[")):
        return " ".join(line.partition("#")[0] for line in text.splitlines()).replace(",", " ").split()
    if isinstance(fields := json.loads(text), list):
        return fields
    if "intrinsic_matrix" in fields:  # Open3D's
        return fields["intrinsic_matrix"]
    return [fields[key] for key in (("fx", "fy", "ppx", "ppy") if "ppx" in fields else Intrinsics._fields)]
