"""`Predictor`: paths, arrays or Pillow images in, and maps, cut-outs or objects out."""

import functools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.datasets.finding.recordings import recorded_frames
from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.io.cameras import Camera
from dqpfp_jax.io.decoding import Source, decode
from dqpfp_jax.io.frames import lay_out
from dqpfp_jax.io.inputs import CHOICES, HOW_TO_CHOOSE_NEAR, DepthOptions, Inputs, scaled_inputs
from dqpfp_jax.models.networks import OwnClasses, classes_in, own_classes
from dqpfp_jax.predict.compiling import compiled
from dqpfp_jax.predict.cutouts.backgrounds import TRANSPARENT, Background
from dqpfp_jax.predict.objects.measuring import SalientObject
from dqpfp_jax.predict.prediction import Prediction
from dqpfp_jax.predict.recordings.streaming import in_order, own_copy, raising
from dqpfp_jax.process import take_memory_as_needed
from dqpfp_jax.runtime.paths import UserPath, local_path
from dqpfp_jax.runtime.threads import map_in_threads
from dqpfp_jax.weights import STARTER, Weights, load_weights
from dqpfp_jax.weights.code import network_code_changed
from dqpfp_jax.weights.file import require_fit

Map = NDArray[np.float32]
_first_process = functools.cache(os.getpid)  # A forked process inherits the answer.


class DepthKeywords(TypedDict, total=False):
    zero: str
    aspect: str
    camera: Camera | None


class Predictor:
    """Finds the salient object in an image and its depth map.

    It compiles the network once, for images and batches of any size. Several threads can share one predictor.

    Args:
        weights: "starter" (the default), "large", a weights file, the directory of a run, or a `Weights` object.
        network: The class of your own network or backbone, if the weights need one.
        keep_trace: Caches the traced network on disk, so that a program that is started often starts faster.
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
            raise InputError(f"these weights are a {kind.__name__}'s, not a {' or '.join(named)}'s. Name that class.")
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
        self, rgb: Source, depth: Source | None = None, near: str | None = None, **options: Unpack[DepthKeywords]
    ) -> Map: ...

    @overload
    def __call__(
        self,
        rgb: list | tuple,
        depth: list | tuple | None = None,
        near: str | None = None,
        **options: Unpack[DepthKeywords],
    ) -> list[Map]: ...

    def __call__(
        self, rgb: Any, depth: Any = None, near: str | None = None, **options: Unpack[DepthKeywords]
    ) -> Map | list[Map]:
        """Returns the saliency map, which has a probability for each pixel of the image.

        Args:
            rgb: A path, a Pillow image or an [H, W, 3] array. A list gives a list of maps, and an [N, H, W, 3] array
                gives [N, H, W].
            depth: The depth map in the same forms, in any unit. By default, the depth inside a HEIC is used, or none.
            near: "low" if near things have small values (distance), or "high" if they have large ones (disparity).
            **options: `zero` says whether a depth of 0 is a "hole" or a "value". `aspect="stretch"` accepts depth with
                another aspect ratio. `camera` is a `Camera`.

        Raises:
            InputError: If the input cannot be used.
        """
        predict = self.prepared(near, **options)
        if isinstance(rgb, list | tuple):
            return _batch(predict, rgb, depth)
        if getattr(rgb, "ndim", 0) == 4:
            return np.array(_batch(predict, rgb, depth), np.float32).reshape(rgb.shape[:3])
        return predict(rgb, depth).probabilities()

    def cutout(
        self,
        rgb: Source,
        depth: Source | None = None,
        near: str | None = None,
        *,
        background: Background = TRANSPARENT,
        threshold: float = 0.5,
        **options: Unpack[DepthKeywords],
    ) -> NDArray[np.uint8]:
        """Cuts the object out, and returns an RGBA array of the image's size.

        If `background` is "blur" or a colour, the result is RGB. `threshold` is the probability at which the outline is
        drawn. The other arguments are those of an ordinary call.
        """
        return self.prepared(near, **options)(rgb, depth).cutout(threshold, background)

    def objects(
        self,
        rgb: Source,
        depth: Source | None = None,
        near: str | None = None,
        *,
        threshold: float = 0.5,
        **options: Unpack[DepthKeywords],
    ) -> list[SalientObject]:
        """Returns the salient objects, with the largest first.

        With metric depth, each has its distance. If you also pass a `camera` with intrinsics, each has its 3D position,
        size and points.
        """
        return self.prepared(near, **options)(rgb, depth).objects(threshold)

    def stream(
        self,
        frames: Iterable[Source | tuple[Source, Source | None]] | UserPath,
        depth: UserPath | None = None,
        near: str | None = None,
        *,
        steady: bool = False,
        ahead: int | None = None,
        **options: Unpack[DepthKeywords],
    ) -> Iterator[Map]:
        """Yields one map for each frame, in order, and keeps all cores busy.

        Args:
            frames: An iterable of images or of (image, depth) pairs, or the path of a video or a folder.
            depth: The folder of depth frames, if `frames` is a path.
            near: The polarity of the depth, as in an ordinary call.
            steady: Reduces flicker by averaging each map with earlier ones.
            ahead: How many frames to read beyond the one that is yielded. The default is two for each core. Use 0 for a
                live camera, to get each map before the next frame is read.
        """
        predict = self.prepared(near, **options)
        pairs: Iterable[tuple[Any, Any]]
        if isinstance(frames, str | os.PathLike):
            pairs = recorded_frames(local_path(frames), None if depth is None else local_path(depth))
        elif depth is None:
            pairs = map(own_copy, frames)
        else:
            raise InputError("`depth` works only if `frames` is a path. Otherwise give (picture, depth) pairs.")
        maps = in_order(lambda pair: predict(*pair), lambda _, each: each.probabilities(), pairs, steady, ahead)
        return raising(maps)

    def prepared(
        self, near: str | None = None, *, zero: str = "auto", aspect: str = "match", camera: Camera | None = None
    ) -> Callable[[Any, Any], Prediction]:
        """Checks a call's options, and gives the function from a picture and its depth to their `Prediction`."""
        if near is not None and near not in CHOICES["near"]:
            raise InputError(f"near must be 'low' or 'high', not {near!r}")
        if not isinstance(camera, Camera | None):
            raise InputError(f"camera must be a dqpfp_jax.Camera, not {type(camera).__name__}")
        return functools.partial(self._predict, DepthOptions(near or "auto", zero, aspect), camera or Camera())

    def require_polarity(self, near: str | None, camera: Camera) -> None:
        """For depth that does not say which way it runs. Only distances have a unit, or can be registered."""
        is_known = near in ("low", "high") or camera.depth_unit or camera.depth_intrinsics
        if not (is_known or self.weights.takes_either_polarity):
            raise InputError(
                f"these weights need to know whether near is low or high: {setting('near', 'low')} or"
                f" {setting('near', 'high')}. {HOW_TO_CHOOSE_NEAR}"
            )

    def _predict(self, options: DepthOptions, camera: Camera, rgb: Source, depth: Source | None) -> Prediction:
        if depth is not None:
            self.require_polarity(options.near, camera)
        frame = lay_out(decode(rgb, "picture"), None if depth is None else decode(depth, "depth"), options, camera)
        if frame.depth is None and not self.weights.takes_no_depth:
            raise InputError(
                f"{frame.picture.label} has no depth, and these weights were not trained to do without. Give its"
                " depth, or use the starter weights."
            )
        inputs = scaled_inputs(frame.picture, frame.depth, size=self.weights.image_size)
        return Prediction(frame, inputs, self._run(inputs), self._run)

    def _run(self, inputs: Inputs) -> NDArray[np.float32]:
        return np.asarray(self._network()(inputs.rgb[None], inputs.depth[None]))[0]


def _batch(predict: Callable[[Any, Any], Prediction], pictures: Sequence, depths: Any) -> list[Map]:
    """Pictures go through the network singly, several at a time, so a map does not depend on its batch."""
    depths = [None] * len(pictures) if depths is None else depths
    is_batch = isinstance(depths, list | tuple) or getattr(depths, "ndim", 0) >= 3
    if not is_batch or len(depths) != len(pictures):
        raise InputError(
            f"a batch needs one depth map for each of its {len(pictures)} pictures, in a list or as [N, H, W]"
        )

    def one(index: int) -> Map:
        try:
            return predict(pictures[index], depths[index]).probabilities()
        except InputError as error:
            raise InputError(f"at index {index} of the batch, {error}") from error

    return list(map_in_threads(one, range(len(pictures))))
