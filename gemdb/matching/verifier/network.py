"""The small network that turns an aligned note's agreement with the hum into evidence."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.jit import lean_kernel

WEIGHTS = Path(__file__).with_name("network.json")
BLOCK = 64  # Notes are padded to whole blocks, so that vector code rounds them all in the same way.


class Network(NamedTuple):
    """Layers of rectified linear units, and one output.

    `inputs` names the features of a note. Each layer is (units, inputs + 1), with the bias last.
    """

    inputs: tuple[str, ...]
    layers: tuple[NDArray[np.float32], ...]

    @staticmethod
    @cache
    def default() -> "Network":
        """The network that comes with gemdb."""
        stored = json.loads(WEIGHTS.read_bytes())
        layers = (np.array(layer, np.float32) for layer in stored["layers"])
        return Network(tuple(stored["inputs"]), tuple(layers))

    def evidence(self, features: Mapping[str, NDArray[np.floating]]) -> NDArray[np.float32]:
        """What each note adds to its place's score. Only differences between scores mean anything.

        `features` has an array for each name in `inputs`, with an entry for each note.
        """
        count = len(features[self.inputs[0]])
        values = np.zeros((len(self.inputs), -(-count // BLOCK) * BLOCK), np.float32)
        for row, name in zip(values, self.inputs, strict=True):
            row[:count] = features[name]
        for depth, layer in enumerate(self.layers, 1):
            out = np.empty((len(layer), values.shape[1]), np.float32)
            _apply(layer, values, -np.inf if depth == len(self.layers) else 0.0, out)
            values = out
        return values[0, :count]


@lean_kernel
def _apply(
    layer: NDArray[np.float32], values: NDArray[np.float32], least: float, out: NDArray[np.float32]
) -> None:
    """Apply one layer to `values` (inputs, notes), and raise the results to at least `least`.

    A matrix product would start BLAS threads, which cost more than they save at this size.
    """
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
