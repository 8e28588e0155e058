"""Recording from the default microphone."""

import time
from collections.abc import Callable, Generator
from typing import Any

import miniaudio
import numpy as np

from gemdb.audio.decode import MAX_SECONDS, RATE, Audio
from gemdb.errors import InputError

_BLOCK_MS = 100
_PATIENCE_SECONDS = 3.0  # Bluetooth headsets take a second or two to deliver their first sound.
# With no device, miniaudio would fall back on its null backend, which records silence.
_BACKENDS = [backend for backend in miniaudio.Backend if backend.name not in ("NULL", "CUSTOM")]


def record(seconds: float, *, progress: Callable[[int, int], object] | None = None) -> Audio:
    """Record from the default microphone.

    Args:
        seconds: How long to record.
        progress: Called about ten times a second, with the whole seconds done and the total.

    Returns:
        The sound at 16 kHz. It is shorter than asked if the microphone stops early.
    """
    if not 0 < seconds <= MAX_SECONDS:
        raise InputError(f"seconds must be above 0 and at most {MAX_SECONDS}, not {seconds:g}")
    blocks: list[Any] = []

    def collect() -> Generator[None, Any, None]:
        while True:
            blocks.append((yield))

    collector = collect()
    next(collector)
    try:
        with miniaudio.CaptureDevice(
            miniaudio.SampleFormat.FLOAT32, 1, RATE, _BLOCK_MS, backends=_BACKENDS
        ) as device:
            device.start(collector)
            deadline = time.monotonic() + seconds + _PATIENCE_SECONDS
            while (heard := sum(map(len, blocks)) / RATE) < seconds and time.monotonic() < deadline:
                if progress:
                    progress(int(heard), round(seconds))
                time.sleep(_BLOCK_MS / 1000)
    except miniaudio.MiniaudioError:
        pass  # What came before the device failed is still a recording.
    if not blocks:
        raise InputError(
            "no microphone can be opened; check that one is connected and that this terminal may "
            "use it, or record with another program and give the file"
        )
    return Audio(np.concatenate(blocks)[: round(seconds * RATE)], RATE)
