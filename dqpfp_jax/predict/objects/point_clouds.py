"""Objects as a coloured PLY."""

from collections.abc import Sequence

import numpy as np

from dqpfp_jax.predict.objects.measuring import SalientObject

_VERTEX = np.dtype([("place", "<f4", 3), ("colour", "u1", 3), ("object", "<i4")])
_HEADER = """ply
format binary_little_endian 1.0
comment metres, with x to the right, y down and z ahead
element vertex {count}
property float x
property float y
property float z
property uchar red
property uchar green
property uchar blue
property int object
end_header
"""


def to_ply(objects: Sequence[SalientObject]) -> bytes:
    """Returns the objects' points as one PLY file. Each point's `object` property is its index in `objects`."""
    clouds = [np.zeros(0, _VERTEX)]
    for index, each in enumerate(objects):
        if each.points is not None:
            clouds.append(cloud := np.zeros(len(each.points), _VERTEX))
            cloud["place"], cloud["colour"], cloud["object"] = each.points, each.colours, index
    vertices = np.concatenate(clouds)
    return _HEADER.format(count=len(vertices)).encode() + vertices.tobytes()
