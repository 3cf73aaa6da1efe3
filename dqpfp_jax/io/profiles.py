"""A picture's ICC profile, as one that describes its decoded pixels in RGB."""

import struct

from PIL import ImageCms

_TABLE = 132  # where the tags start, after the header and their count
_RGB_CURVES = (b"rTRC", b"gTRC", b"bTRC")


def rgb_profile(profile: object) -> bytes:
    """An RGB profile as it is, a grey one with its tone curve in each channel, and nothing for any other."""
    if not isinstance(profile, bytes) or len(profile) < _TABLE or profile[36:40] != b"acsp":
        return b""
    if profile[16:20] == b"RGB ":
        return profile
    if profile[16:24] != b"GRAYXYZ ":
        return b""
    _, start, length = _tags(profile).get(b"kTRC", (0, 0, 0))
    return _with_curve(profile[start : start + length]) if 0 < length <= len(profile) - start else b""


def _with_curve(curve: bytes) -> bytes:
    """Equal channels are neutral under any primaries, so sRGB's serve."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    tags = _tags(bytes(profile))
    for name in _RGB_CURVES:
        struct.pack_into(">4sII", profile, tags[name][0], name, len(profile), len(curve))
    profile += curve + bytes(-len(curve) % 4)
    struct.pack_into(">I", profile, 0, len(profile))
    profile[24:36] = struct.pack(">6H", 2000, 1, 1, 0, 0, 0)  # the time of writing would make each run's files differ
    return bytes(profile)


def _tags(profile: bytes) -> dict[bytes, tuple[int, int, int]]:
    """For each tag, the place of its entry, and the start and length of its data."""
    count = min(int.from_bytes(profile[_TABLE - 4 : _TABLE]), (len(profile) - _TABLE) // 12)
    entries = {place: struct.unpack_from(">4sII", profile, place) for place in range(_TABLE, _TABLE + 12 * count, 12)}
    return {name: (place, start, length) for place, (name, start, length) in entries.items()}
