"""Real RGB-D frames without masks, into which training puts its objects."""

from pathlib import Path

from dqpfp_jax.datasets.finding.folder_roles import role_folders
from dqpfp_jax.datasets.finding.layouts import Listing
from dqpfp_jax.datasets.finding.pairing import pair_inputs
from dqpfp_jax.datasets.loading import folder_triples, inspect_dataset
from dqpfp_jax.datasets.stored import StoredDataset
from dqpfp_jax.errors import InputError, refuse, setting
from dqpfp_jax.io.inputs import HOW_TO_CHOOSE_NEAR, DepthOptions
from dqpfp_jax.runtime.paths import local_path

ENLARGEMENT = 1.4  # A scene shows a part of a room, which should be as sharp as the objects in it.


def open_rooms(spec: str, *, size: int, options: DepthOptions) -> StoredDataset:
    """A folder with pictures and their depth, as a dataset whose masks are empty. Near is low unless it is set."""
    triples = folder_triples(_listing(local_path(spec)))
    near = options.near_of(triples.name)
    options = DepthOptions("low" if near == "auto" else near, options.zero, options.aspect)
    rooms = inspect_dataset(triples, size=round(ENLARGEMENT * size), options=options)
    refuse(rooms.decoded.problems)
    depth = rooms.decoded.arrays["depth"][:, ::8, ::8]
    middle = depth.shape[1] // 2
    if near == "auto" and depth[:, middle:].mean() <= depth[:, :middle].mean():  # Floors come nearer at the bottom.
        low, high = (setting("config.data.near", f"{rooms.name}={side}") for side in ("low", "high"))
        raise InputError(f"near does not seem to be low in {spec}. Set {low} or {high}. {HOW_TO_CHOOSE_NEAR}")
    return rooms


def _listing(folder: Path) -> Listing:
    if not folder.is_dir():
        raise InputError(f"{folder}, which {setting('config.data.rooms')} names, does not exist or is not a folder")
    folders = {role: path for path, role in role_folders(folder).items()}
    if not folders.keys() >= {"pictures", "depth"}:
        raise InputError(f"{folder} holds no rooms: expected folders such as RGB and depth")
    files = {stem: (rgb, depth, None) for stem, rgb, depth in pair_inputs(folders["pictures"], folders["depth"])}
    return Listing(folder.resolve().name, folder, "rooms", files, problems=[], unlisted=[], has_depth=True, remarks=[])
