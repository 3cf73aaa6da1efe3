"""`Predictor`: paths, arrays or Pillow images in, and probabilities out."""

import dataclasses
import functools
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.io.decoding import Raster, Source, decode
from dqpfp_jax.io.depth import likely_near
from dqpfp_jax.io.inputs import CHOICES, HOW_TO_CHOOSE_NEAR, DepthOptions, prepare_inputs
from dqpfp_jax.models.networks import OwnClasses, classes_in, own_classes
from dqpfp_jax.predict.compiling import compiled
from dqpfp_jax.predict.maps import to_probabilities
from dqpfp_jax.process import take_memory_as_needed
from dqpfp_jax.runtime.threads import map_in_threads
from dqpfp_jax.weights import STARTER, Weights, load_weights
from dqpfp_jax.weights.code import network_code_changed
from dqpfp_jax.weights.file import require_fit

Map = NDArray[np.float32]
_first_process = functools.cache(os.getpid)  # A forked process inherits the answer.


class Predictor:
    """Finds the salient object in a picture and its depth.

    `weights` is a weights file, the directory of the run that wrote it, or `Weights`; by default the starter weights.
    Weights of your own network or backbone need its class as `network`.
    It compiles once, whatever the sizes of pictures and batches. Calls change nothing, so threads may share it.
    `keep_trace` stores the traced network in the cache folder, for a program that starts often.
    """

    def __init__(
        self,
        weights: str | os.PathLike | Weights | None = None,
        *,
        network: OwnClasses = None,
        keep_trace: bool = False,
    ) -> None:
        take_memory_as_needed()
        if isinstance(weights, Weights):
            require_fit(weights, "the given Weights")
        else:
            weights = load_weights(STARTER if weights is None else weights, network=network, check_fit=not keep_trace)
        named, kind = own_classes(network), type(weights.network)
        if named and {kind, *classes_in(weights.network)}.isdisjoint(named.values()):
            raise InputError(f"these weights are a {kind.__name__}'s, not a {' or '.join(named)}'s. Name its own.")
        if classes_in(weights.network) and network_code_changed(weights):
            warnings.warn(f"{kind.__name__}'s code has been edited since these weights were trained.", stacklevel=2)
        self.weights, self._keep_trace = weights, keep_trace
        self._logits: Callable[..., Any] | None = None
        self._network()

    def __getstate__(self) -> dict[str, Any]:
        """A copy compiles at its first call: an error while it is unpickled would hang a pool of processes."""
        return vars(self) | {"_logits": None}

    def _network(self) -> Callable[..., Any]:
        if _first_process() != os.getpid():
            raise InputError(
                "this process was forked after JAX had started, and JAX would hang in it. Start workers with"
                ' multiprocessing.get_context("spawn"), or use threads, which may share a Predictor.'
            )
        if self._logits is None:
            self._logits = compiled(self.weights, keep_trace=self._keep_trace)
        return self._logits

    @overload
    def __call__(
        self, rgb: Source, depth: Source, near: str | None = None, *, zero: str = "auto", aspect: str = "match"
    ) -> Map: ...

    @overload
    def __call__(
        self,
        rgb: list | tuple,
        depth: list | tuple,
        near: str | None = None,
        *,
        zero: str = "auto",
        aspect: str = "match",
    ) -> list[Map]: ...

    def __call__(
        self, rgb: Any, depth: Any, near: str | None = None, *, zero: str = "auto", aspect: str = "match"
    ) -> Map | list[Map]:
        """Probabilities at the picture's size. Two lists give a list of maps, and [N, H, W, 3] gives [N, H, W].

        `near` is "low" for a sensor's distances and "high" for disparity. docs/formats.md explains `zero` and `aspect`.
        """
        options = self.depth_options(near, zero, aspect)
        if isinstance(rgb, list | tuple):
            return self._batch(rgb, depth, options)
        if getattr(rgb, "ndim", 0) == 4:
            return np.array(self._batch(rgb, depth, options), np.float32).reshape(rgb.shape[:3])
        return self.on_rasters(decode(rgb, "picture"), decode(depth, "depth"), options)

    def depth_options(self, near: str | None, zero: str, aspect: str) -> DepthOptions:
        """Checks a call's options."""
        near = "auto" if near is None else near
        if near == "auto" and not self.weights.takes_either_polarity:
            raise InputError(
                f"these weights need to know whether near is low or high: {setting('near', 'low')} or"
                f" {setting('near', 'high')}. {HOW_TO_CHOOSE_NEAR}"
            )
        if near not in CHOICES["near"]:
            raise InputError(f"near must be 'low' or 'high', not {near!r}")
        return DepthOptions(near, zero, aspect)

    def on_rasters(self, picture: Raster, depth: Raster, options: DepthOptions) -> Map:
        """One map, for a caller that has decoded the pair itself."""
        if options.near == "auto":
            options = dataclasses.replace(options, near=likely_near(depth))
        inputs, _ = prepare_inputs(picture, depth, size=self.weights.image_size, options=options)
        logits = self._network()(inputs.rgb[None], inputs.depth[None])
        return to_probabilities(np.asarray(logits)[0], inputs.shape)

    def _batch(self, pictures: Sequence, depths: Any, options: DepthOptions) -> list[Map]:
        """Pictures go through the network singly, several at a time, so a map does not depend on its batch."""
        is_batch = isinstance(depths, list | tuple) or getattr(depths, "ndim", 0) >= 3
        if not is_batch or len(depths) != len(pictures):
            raise InputError(
                f"a batch needs one depth map for each of its {len(pictures)} pictures, in a list or as [N, H, W]"
            )

        def predict(index: int) -> Map:
            try:
                return self.on_rasters(decode(pictures[index], "picture"), decode(depths[index], "depth"), options)
            except InputError as error:
                raise InputError(f"at index {index} of the batch, {error}") from error

        return list(map_in_threads(predict, range(len(pictures))))
