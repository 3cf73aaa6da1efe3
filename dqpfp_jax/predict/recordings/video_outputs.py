"""A video's results: a video for each view, and a line of objects for each frame."""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

from dqpfp_jax.errors import InputError
from dqpfp_jax.io.video import Video
from dqpfp_jax.predict.outputs import Outputs
from dqpfp_jax.predict.prediction import Prediction
from dqpfp_jax.predict.recordings.encoding import encoding
from dqpfp_jax.predict.views import MAP, VIEWS
from dqpfp_jax.runtime.files import naming_in_errors

SUFFIXES = dict.fromkeys([MAP, "masks", "cutouts", "overlays"], ".mp4") | {"objects": ".jsonl"}
UNFINISHED = ".unfinished"

Rendered = tuple[Fraction, dict[str, Any]]  # a frame's time, and its views


class VideoOutputs:
    """A run that breaks off keeps its frames under another name, so that it replaces no whole result."""

    def __init__(self, outputs: Outputs, video: Video, depths: Sequence[Path]) -> None:
        self._outputs, self._video, self._seal = outputs, video, outputs.seal([video.file, *depths])
        self._whole, self._unfinished = (outputs.files(video.file.stem + end, SUFFIXES) for end in ("", UNFINISHED))
        self._stale = outputs.checked_views(self._whole, self._seal)[len(outputs.views) :]
        self.frames = 0
        self.files: list[Path] = []

    def render(self, time: Fraction, prediction: Prediction) -> Rendered:
        return time, {view: VIEWS[view](prediction, self._outputs.style) for view in self._outputs.views}

    def write(self, rendered: Iterable[Rendered]) -> None:
        """Raises what stopped the frames, once those before it are saved."""
        guard = self._outputs.guard
        with contextlib.ExitStack() as drafting:
            drafts = {view: drafting.enter_context(guard.draft(self._whole[view])) for view in self._outputs.views}
            with naming_in_errors(self._whole[MAP]):
                stop = self._fill(drafts, rendered)
            targets = self._unfinished if stop else self._whole
            with self._outputs.turn():
                for view in drafts if self.frames else ():
                    guard.publish(drafts[view], targets[view], self._seal)
                    self.files.append(targets[view])
                if not stop:
                    self._remove_outdated()
        if stop:
            raise stop

    def _fill(self, drafts: dict[str, Path], rendered: Iterable[Rendered]) -> BaseException | None:
        with contextlib.ExitStack() as writing:
            adders = {
                view: writing.enter_context(_lines(draft) if view == "objects" else encoding(draft, self._video))
                for view, draft in drafts.items()
            }
            try:
                for time, views in rendered:
                    for view, add in adders.items():
                        add(views[view], time)
                    self.frames += 1
            except (InputError, KeyboardInterrupt) as stop:
                return stop
        return None

    def _remove_outdated(self) -> None:
        """The same input's unfinished files, and the views that another run left, which would no longer match."""
        guard = self._outputs.guard
        for file in filter(Path.is_file, [*self._unfinished.values(), *(self._whole[view] for view in self._stale)]):
            seal, is_unedited = guard.origin(file)
            if seal and is_unedited and (self._seal.has_the_input_of(seal) or file in self._whole.values()):
                guard.remove(file)


@contextlib.contextmanager
def _lines(file: Path) -> Iterator[Callable[[Any, Fraction], None]]:
    with file.open("w") as stream:
        yield lambda objects, _: print(json.dumps(objects), file=stream)
