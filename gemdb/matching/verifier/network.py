"""The small network that turns an aligned note's agreement with the hum into evidence."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.jit import kernel

WEIGHTS = Path(__file__).with_name("network.json")
BLOCK = 64  # Notes are judged in whole blocks, so that none is rounded otherwise than the rest.


class Network(NamedTuple):
    """Layers of rectified units, and one output. A layer's rows are its units; the bias is last."""

    inputs: tuple[str, ...]
    layers: tuple[NDArray[np.float32], ...]

    @staticmethod
    @cache
    def default() -> "Network":
        stored = json.loads(WEIGHTS.read_text())
        layers = (np.array(layer, np.float32) for layer in stored["layers"])
        return Network(tuple(stored["inputs"]), tuple(layers))

    def evidence(self, features: Mapping[str, NDArray[np.floating]]) -> NDArray[np.float32]:
        """For each note, what it adds to its place's score. Only differences mean anything."""
        count = len(features[self.inputs[0]])
        values = np.zeros((len(self.inputs), -(-count // BLOCK) * BLOCK), np.float32)
        for row, name in zip(values, self.inputs, strict=True):
            row[:count] = features[name]
        for depth, layer in enumerate(self.layers, 1):
            values = _apply(layer, values, -np.inf if depth == len(self.layers) else 0.0)
        return values[0, :count]


@kernel
def _apply(
    layer: NDArray[np.float32], values: NDArray[np.float32], least: float
) -> NDArray[np.float32]:
    """A matrix product would start BLAS threads, which cost more than they save at this size."""
    out = np.empty((len(layer), values.shape[1]), np.float32)
    for first in range(0, values.shape[1], 4 * BLOCK):
        for unit in range(len(layer)):
            sums = out[unit, first : first + 4 * BLOCK]
            for note in range(len(sums)):
                sums[note] = layer[unit, len(values)]
            for source in range(len(values)):
                weight, row = layer[unit, source], values[source, first : first + 4 * BLOCK]
                for note in range(len(sums)):
                    sums[note] += weight * row[note]
            for note in range(len(sums)):
                sums[note] = max(sums[note], np.float32(least))
    return out
