"""Any Flax network's variables as its twin's state dict, and back.

A module's counterpart is the attribute of the same name, where `blocks_1` may be `blocks[1]`. Failing that, one of
Flax's automatic names, such as `Dense_1`, is the second `nn.Linear` that no other name claims.
"""

import copy
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from flax.traverse_util import flatten_dict, unflatten_dict
from torch import Tensor, nn

from dqpfp_jax import pytorch
from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.models.backbones import BACKBONES
from dqpfp_jax.models.networks import Network, Variables, architecture, classes_in, variable_shapes
from dqpfp_jax.pytorch.layers import Saliency
from dqpfp_jax.runtime.importing import brief_errors, import_object
from dqpfp_jax.weights.matching import require_match
from dqpfp_jax.weights.torch_layout import LEAF_NAMES, torch_name

OwnTwin = nn.Module | Callable[..., nn.Module] | str | None  # a module, its class, or `module:Class`
Path = tuple[str, ...]

COUNTER = "num_batches_tracked"  # PyTorch's alone, and without effect while BatchNorm has a momentum
BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
TRANSPOSED_CONVOLUTIONS = (nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)
CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)
# Any other Flax class pairs with the PyTorch classes whose names end in its own, as LayerNorm does.
COUNTERPARTS: dict[str, tuple[type[nn.Module], ...]] = {
    "Conv": CONVOLUTIONS,
    "ConvTranspose": TRANSPOSED_CONVOLUTIONS,
    "BatchNorm": BATCH_NORMS,
    "Embed": (nn.Embedding,),
    **dict.fromkeys(("Dense", "DenseGeneral"), (nn.Linear,)),
    **dict.fromkeys(("MultiHeadDotProductAttention", "MultiHeadAttention", "SelfAttention"), (nn.MultiheadAttention,)),
}
PROJECTIONS = ("query", "key", "value")  # in the order that nn.MultiheadAttention stacks them


class Link(NamedTuple):
    """Where one Flax variable lies in the state dict."""

    key: str
    view: Callable[[np.ndarray], np.ndarray]  # in PyTorch's layout and without a copy, so it can be written to too
    third: int | None = None  # of an attention's stacked projections


class Pair:
    """A Flax network at one image size, and its twin: the built-in one, or your own."""

    def __init__(self, network: Network, image_size: int, twin: OwnTwin = None) -> None:
        if twin is None and (own := classes_in(network)):
            raise InputError(
                f"{own[0].__name__} has no built-in PyTorch twin. Name a twin of the whole network"
                f" with {setting('twin', 'MODULE:CLASS')}."
            )
        self.network, self.image_size = network, image_size
        self.own_twin = import_object(twin) if isinstance(twin, str) else twin
        shapes, module = variable_shapes(network, image_size), self.fresh_twin()
        self._shapes = flatten_dict(shapes)
        self._expected = {key: tensor.to("meta") for key, tensor in _without_counters(module.state_dict()).items()}
        modules = dict(module.named_modules(remove_duplicate=False))
        self._names = {(): ""} | dict(_module_names((), "", {path[1:-1] for path in self._shapes}, modules))
        self.links = {path: self._link(path, modules) for path in self._shapes}
        blanks = unflatten_dict({path: np.empty(leaf.shape, bool) for path, leaf in self._shapes.items()})
        problem = f"the twin {type(module).__name__} does not fit {type(network).__name__}"
        require_match(self._expected, self.torch_arrays(blanks), problem)

    @property
    def keys(self) -> list[str]:
        return list(self._expected)

    def fresh_twin(self) -> nn.Module:
        """Your class is given those of the network's fields, and `image_size`, that its constructor names."""
        if self.own_twin is None:
            return fresh_twin(self.network)
        if isinstance(self.own_twin, nn.Module):
            return copy.deepcopy(self.own_twin).cpu()
        with brief_errors("cannot build the twin"):
            named = inspect.signature(self.own_twin).parameters
            fields = {"image_size": self.image_size} | architecture(self.network)
            twin = self.own_twin(**{name: value for name, value in fields.items() if name in named})
        if not isinstance(twin, nn.Module):
            raise InputError(f"a twin must be a torch.nn.Module, and {type(twin).__name__} is not one")
        return twin

    def module_name(self, path: Path) -> str:
        """What the twin calls the Linen module at `path`."""
        if path in self._names:
            return self._names[path]
        return _joined(self.module_name(path[:-1]), torch_name(path[-1:]))

    def torch_arrays(self, variables: Variables) -> dict[str, np.ndarray]:
        """Any collections of variables or their gradients, under the twin's keys and in its layout."""
        parts: dict[str, list[np.ndarray]] = {}
        for path, array in sorted(flatten_dict(variables).items(), key=lambda item: self.links[item[0]].third or 0):
            parts.setdefault(self.links[path].key, []).append(self.links[path].view(np.asarray(array)))
        return {key: np.concatenate(arrays) if arrays[1:] else arrays[0] for key, arrays in parts.items()}

    def to_twin(self, variables: Variables) -> nn.Module:
        """The twin, holding a copy of `variables`, in evaluation mode."""
        problem = f"these are not the variables of {type(self.network).__name__} at the size {self.image_size}"
        given, expected = (flatten_dict(tree, sep="/") for tree in (variables, unflatten_dict(self._shapes)))
        require_match(given, expected, problem)
        twin = self.fresh_twin()
        tensors = {key: torch.from_numpy(array.copy()) for key, array in self.torch_arrays(variables).items()}
        twin.load_state_dict(twin.state_dict() | tensors)
        return twin.eval()

    def from_state_dict(self, state: Mapping[str, Tensor], source: str = "the state dict") -> Variables:
        """A copy of the twin's state, as the network's variables."""
        require_match(_without_counters(state), self._expected, f"{source} does not fit {type(self.network).__name__}")
        arrays = {path: np.empty(leaf.shape, leaf.dtype) for path, leaf in self._shapes.items()}
        for path, (key, view, third) in self.links.items():
            tensor = state[key].detach().cpu() if third is None else state[key].detach().cpu().chunk(3)[third]
            view(arrays[path])[...] = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
        return unflatten_dict(arrays)

    def _link(self, path: Path, modules: Mapping[str, nn.Module]) -> Link:
        name, leaf = self.module_name(path[1:-1]), path[-1]
        parent_name = self.module_name(path[1:-2])
        if isinstance(attention := modules.get(parent_name), nn.MultiheadAttention) and path[-2] in PROJECTIONS:
            key = _joined(parent_name, f"in_proj_{LEAF_NAMES[leaf]}")
            return Link(key, _linear_view(leaf, attention.embed_dim), PROJECTIONS.index(path[-2]))
        owner = modules.get(name)
        usual = {**LEAF_NAMES, "embedding": "weight"}.get(leaf) if name else None
        keys = [_joined(name, each) for each in (leaf, usual or torch_name([leaf]))]
        key = keys[0] if keys[0] in self._expected else keys[1]
        if isinstance(owner, nn.Linear):
            return Link(key, _linear_view(leaf, owner.in_features))
        if leaf == "kernel" and isinstance(owner, TRANSPOSED_CONVOLUTIONS):  # PyTorch's is a mirror image
            return Link(key, lambda x: np.moveaxis(np.flip(x, tuple(range(x.ndim - 2))), (-2, -1), (0, 1)))
        if leaf == "kernel" and key != keys[0]:
            return Link(key, lambda x: np.moveaxis(x, (-1, -2), (0, 1)))
        shape, wanted = self._shapes[path].shape, getattr(self._expected.get(key), "shape", None)
        if len(shape) == 4 and wanted == (shape[0], shape[3], *shape[1:3]):
            return Link(key, lambda x: np.moveaxis(x, -1, 1))
        return Link(key, lambda x: x)


def fresh_twin(network: Network) -> nn.Module:
    """Of a built-in network."""
    names = {kind: name for name, kind in BACKBONES.items()}
    fields = {name: names.get(value, value) for name, value in architecture(network).items()}
    return getattr(pytorch, type(network).__name__)(**fields)


def call_twin(twin: nn.Module, rgb: Tensor, depth: Tensor) -> Saliency:
    """Whatever a twin returns, checked, as maps of shape (N, 1, H, W)."""
    name, shape = type(twin).__name__, (rgb.shape[0], *rgb.shape[2:])
    with brief_errors(f"the twin {name} cannot be called as (rgb, depth) on NCHW tensors"):
        returned = twin(rgb, depth)
    maps = []
    for each in [returned.logits, *returned.side_logits] if isinstance(returned, Saliency) else [returned]:
        squeezed = each.squeeze(1) if isinstance(each, Tensor) and each.ndim == 4 else each
        if not isinstance(squeezed, Tensor) or squeezed.shape != shape:
            found = list(each.shape) if isinstance(each, Tensor) else f"a {type(each).__name__}"
            raise InputError(
                f"the twin {name} must return logits [N, H, W] or [N, 1, H, W], or a Saliency, not {found}"
            )
        maps.append(each if each.ndim == 4 else each.unsqueeze(1))
    return Saliency(maps[0], tuple(maps[1:]))


def _linear_view(leaf: str, inputs: int) -> Callable[[np.ndarray], np.ndarray]:
    """Flax's attention keeps its heads as an axis of their own."""

    def view(x: np.ndarray) -> np.ndarray:
        if leaf != "kernel":
            return x.reshape(-1)
        return (x.reshape(inputs, -1) if x.ndim > 2 and x.size % inputs == 0 else x).T

    return view


def _module_names(
    path: Path, name: str, owners: set[Path], modules: Mapping[str, nn.Module]
) -> Iterator[tuple[Path, str]]:
    """The twin's name for each module below `path`, given the modules there that own variables."""
    below = {owner for owner in owners if owner[: len(path)] == path and owner != path}
    children = sorted({owner[len(path)] for owner in below})
    names = {}
    for child in children:
        spellings = [child, torch_name([child]), child.removeprefix("layers_"), f"{child}_proj"]
        names[child] = next((_joined(name, each) for each in spellings if _joined(name, each) in modules), "")
    unclaimed = [each for each in _layers(name, modules) if each not in names.values()]
    for child in children:
        found = names[child] or _by_automatic_name(child, unclaimed, modules) or _joined(name, torch_name([child]))
        yield (*path, child), found
        yield from _module_names((*path, child), found, below, modules)


def _layers(name: str, modules: Mapping[str, nn.Module]) -> Iterator[str]:
    """A module's children in the order of their definition, looking through lists and sequences."""
    for child, module in modules[name].named_children() if name in modules else ():
        yield _joined(name, child)
        if type(module) in CONTAINERS:
            yield from _layers(_joined(name, child), modules)


def _by_automatic_name(child: str, candidates: Sequence[str], modules: Mapping[str, nn.Module]) -> str | None:
    if not (match := re.fullmatch(r"([A-Z]\w*)_(\d+)", child)):
        return None
    kind, index = match[1], int(match[2])

    def is_counterpart(module: Any) -> bool:
        return isinstance(module, COUNTERPARTS.get(kind, ())) or type(module).__name__.endswith(kind)

    counterparts = [name for name in candidates if is_counterpart(modules[name])]
    return counterparts[index] if index < len(counterparts) else None


def _joined(*names: str) -> str:
    return ".".join(filter(None, names))


def _without_counters(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {key: tensor for key, tensor in state.items() if not key.endswith(f".{COUNTER}")}
