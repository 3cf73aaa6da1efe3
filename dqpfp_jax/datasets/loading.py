"""From what a user names to datasets that are ready to train and test on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dqpfp_jax.datasets.cache import decode_cached
from dqpfp_jax.datasets.dataset import Dataset
from dqpfp_jax.datasets.finding.layouts import Listing, MissingHalfError, Split, find_datasets
from dqpfp_jax.datasets.finding.subsets import listed_stems, require_one_set, split_subset
from dqpfp_jax.datasets.stored import StoredDataset
from dqpfp_jax.datasets.triples import Triples
from dqpfp_jax.errors import InputError, refuse, setting
from dqpfp_jax.io.inputs import DepthOptions
from dqpfp_jax.runtime.files import digest_of
from dqpfp_jax.runtime.paths import local_path

HALVES: tuple[Split, Split] = ("train", "test")


def open_datasets(
    spec: str, *, split: Split, size: int, options: DepthOptions, need_depth: bool = True
) -> list[Dataset]:
    """Opens each dataset, folder of them, `DIR@LIST` or `tfds:NAME` between the commas, or names every problem."""
    found = find_triples(spec, split, need_depth=need_depth)
    datasets = [inspect_dataset(triples, size=size, options=options) for triples in found]
    refuse([problem for dataset in datasets for problem in dataset.problems()])
    return list(datasets)


def inspect_dataset(triples: Triples, *, size: int, options: DepthOptions) -> StoredDataset:
    """Reads all that can be read, and leaves the problems with the dataset."""
    options = replace(options, near=options.near_of(triples.name))
    return StoredDataset(triples, decode_cached(triples, size=size, options=options), options)


def find_splits(spec: str, *, need_depth: bool = True) -> dict[str, list[Triples]]:
    """All that a list holds: its datasets under "train" and "test", or under "full" if it is not divided."""
    splits: dict[str, list[Triples]] = {}
    for split in HALVES:
        try:
            splits[split] = find_triples(spec, split, need_depth=need_depth)
        except MissingHalfError:
            if split == "test" and not splits:
                raise
    train, test = ([triples.identity for triples in splits.get(split, [])] for split in HALVES)
    return {"full": splits["train"]} if train == test else splits


def find_triples(spec: str, split: Split, *, need_depth: bool = True) -> list[Triples]:
    """The files of each dataset in a list, under names that differ."""
    items = [spec] if "," in spec and local_path(spec).is_dir() else [item.strip() for item in spec.split(",")]
    if not all(items):
        raise InputError(f"the list of datasets {spec!r} has an empty item")
    found = [triples for item in items for triples in _find_item(item, split)]
    if need_depth and (lacking := [triples.location for triples in found if not triples.has_depth]):
        raise InputError(
            f"{lacking[0]} has no folder of depth: expected RGB, depth and GT or the like. To accept a dataset"
            f" without depth, set {setting('config.data.simulate_depth', True)}."
        )
    for identity, count in Counter(triples.identity for triples in found).items():
        if count > 1:
            location = next(triples.location for triples in found if triples.identity == identity)
            raise InputError(f"{location} is named twice in {spec}")
    return [triples._replace(name=name) for triples, name in zip(found, _distinct_names(found), strict=True)]


def refuse_unknown_names(options: DepthOptions, datasets: Sequence[Dataset]) -> None:
    """Catches a misspelt name in `near`. `datasets` are all that the options served, for training and testing."""
    names = {dataset.name for dataset in datasets}
    if unknown := options.near_by_dataset.keys() - names - {""}:
        raise InputError(
            f"near is set for {', '.join(sorted(unknown))}, but the datasets are {', '.join(sorted(names))}"
        )


def _find_item(item: str, split: Split) -> list[Triples]:
    whole, name_list = split_subset(item)
    found = _find_whole(whole, split)
    if name_list is None:
        return found
    require_one_set([triples.name for triples in found], name_list)
    return [subset_of(found[0], name_list)]


def subset_of(whole: Triples, name_list: Path) -> Triples:
    """It is named after the list."""
    refuse(whole.problems)  # A listed picture that lacks its mask would otherwise be called unknown.
    stems, places = listed_stems(name_list, whole.stems), {stem: place for place, stem in enumerate(whole.stems)}
    return whole._replace(
        name=name_list.stem,
        location=f"{whole.location}@{name_list}",
        layout=f"{whole.layout}; as listed in {name_list.name}",
        identity=digest_of([whole.identity, str(name_list.resolve())]),
        stamp=digest_of([whole.stamp, stems]),
        stems=stems,
        files=lambda index: whole.files(places[stems[index]]),
        unlisted=[],
    )


def _find_whole(item: str, split: Split) -> list[Triples]:
    if item.startswith("tfds:"):
        from dqpfp_jax.datasets.tfds import open_copy  # TFDS takes seconds to import

        return open_copy(item.removeprefix("tfds:"), split)
    return [folder_triples(listing) for listing in find_datasets(local_path(item), split)]


def folder_triples(listing: Listing) -> Triples:
    files = list(listing.triples.values())
    return Triples(
        name=listing.name,
        location=str(listing.folder),
        layout="; ".join([listing.layout, *listing.remarks]),
        identity=digest_of([str(listing.folder.resolve()), listing.layout]),
        stamp=digest_of([_file_stamp(path) for triple in files for path in triple if path]),
        stems=list(listing.triples),
        files=files.__getitem__,
        problems=listing.problems,
        unlisted=listing.unlisted,
        has_depth=listing.has_depth,
    )


def _file_stamp(path: Path) -> tuple[str | int, ...]:
    try:
        status = path.stat()
    except OSError:  # a broken link, which decoding will name
        return (path.name,)
    # The change time also moves when a copy keeps the size and the modification time.
    return path.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _distinct_names(found: list[Triples]) -> list[str]:
    """Datasets of one name are told apart by as much of their paths as it takes: 2014-SSD and 2017-SSD."""
    names = []
    for triples in found:
        namesakes = [Path(each.location).absolute().parts for each in found if each.name == triples.name]
        own = Path(triples.location).absolute().parts
        length = next(n for n in range(1, len(own) + 1) if sum(parts[-n:] == own[-n:] for parts in namesakes) == 1)
        names.append(triples.name if len(namesakes) == 1 else "-".join(own[-length:]))
    return names
