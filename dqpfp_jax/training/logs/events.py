"""TensorBoard's event files.

tensorboardX's own writer works on a thread that loses its last events in a kill, and hangs when the disk is full.
"""

import struct
import time
from typing import Any

from etils import epath
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import masked_crc32c

FIRST_STEP = ".from-step-"


def event_file(folder: epath.Path, first_step: int) -> epath.Path:
    """Each checkpoint starts a file. TensorBoard reads them in the order of their names."""
    return folder / f"events.out.tfevents.{int(time.time())}{FIRST_STEP}{first_step:09}"


def remove_events_after(folder: epath.Path, checkpoint_step: int) -> None:
    for file in list(folder.iterdir()):
        if (first_step := file.name.partition(FIRST_STEP)[2]).isdigit() and int(first_step) > checkpoint_step:
            file.unlink()


def opening(first_step: int) -> bytes:
    """It tells a TensorBoard that is watching to forget what it has read from this step on."""
    return event(file_version="brain.Event:2") + event(step=first_step, session_log=SessionLog(status=SessionLog.START))


def event(**fields: Any) -> bytes:
    """As a TFRecord: the length and then the content, each followed by its checksum."""
    content = Event(wall_time=time.time(), **fields).SerializeToString()
    return b"".join(
        part + struct.pack("<I", masked_crc32c(part)) for part in (struct.pack("<Q", len(content)), content)
    )
