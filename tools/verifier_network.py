"""Fit the verifier's network, so that the notes of right places add up to the most evidence."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.lab.ranking import chance_loss
from gemdb.matching.verifier.network import Network

HIDDEN = (32, 16)  # Larger or longer-trained networks did no better on held-out songs.
EPOCHS, BATCH = 10, 16  # Passes over the lessons, and lessons in a step.
RATE, DECAY = 6e-3, 1.0  # Adam's highest learning rate, and its weight decay.
# A query with a greater loss than this is most likely labelled wrongly, and is faded out.
HOPELESS = 6.0


class Lesson(NamedTuple):
    """One query's places, of which some are `right`, and its `weight` in the loss.

    `notes` is `(aligned notes, inputs)`, place after place, and `sizes` counts each place's notes.
    `measures` is `(places, measures)`. They get linear weights, which are thrown away after the
    fit, so that the network learns only what these measures do not already tell the ranker.
    """

    notes: NDArray[np.float32]
    sizes: NDArray[np.int64]
    measures: NDArray[np.float32]
    right: NDArray[np.bool_]
    weight: float
    inputs: tuple[str, ...]  # The name of each column of `notes`.


def fit_network(lessons: Sequence[Lesson], directions: Sequence[int], *, seed: int = 0) -> Network:
    """Minimise the `chance_loss` of each lesson's places with Adam, at a falling rate.

    `directions` has the sign that each measure's weight must have, or 0 if it is free.
    """
    random, inputs = np.random.default_rng(seed), lessons[0].inputs
    sizes = (len(inputs), *HIDDEN, 1)
    layers = [
        random.normal(0, np.sqrt((2 if units > 1 else 0.1) / fed), (units, fed + 1))
        for fed, units in zip(sizes, sizes[1:], strict=False)
    ]
    sample = np.concatenate([lesson.measures for lesson in lessons])
    centre, spread = sample.mean(axis=0), sample.std(axis=0) + 1e-3
    weights = [part.astype(np.float32) for part in (*layers, np.zeros(len(spread) + 1))]
    means, squares = [0 * part for part in weights], [0 * part for part in weights]
    order = np.concatenate([random.permutation(len(lessons)) for _ in range(EPOCHS)])
    steps = len(order) // BATCH
    for step in range(1, steps + 1):
        batch = [lessons[at] for at in order[(step - 1) * BATCH : step * BATCH]]
        gradients = _gradients(weights, batch, centre, spread, sceptical=step > steps / 6)
        rate = RATE * min(step / 20, 1) * (1 - step / steps)
        for part, mean, square, gradient in zip(weights, means, squares, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            move = mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-6)
            part -= rate * (4 * move if part is weights[-1] else move + DECAY * part)
        weights[-1][:-1] *= weights[-1][:-1] * directions >= 0
    return Network(inputs, tuple(weights[:-1]))


def _gradients(
    weights: list[NDArray[np.float32]],
    batch: list[Lesson],
    centre: NDArray[np.float32],
    spread: NDArray[np.float32],
    *,
    sceptical: bool,
) -> list[NDArray[np.float32]]:
    *layers, linear = weights
    notes, sizes, measures, right = (np.concatenate([one[at] for one in batch]) for at in range(4))
    measures = np.column_stack([(measures - centre) / spread, np.ones(len(sizes), np.float32)])
    fed = [notes]
    for layer in layers:
        sums = fed[-1] @ layer[:, :-1].T + layer[:, -1]
        fed.append(sums if layer is layers[-1] else np.maximum(sums, 0, out=sums))
    scores = np.add.reduceat(fed.pop()[:, 0], np.cumsum(sizes) - sizes) + measures @ linear
    places = np.array([len(lesson.sizes) for lesson in batch])
    losses, slope = chance_loss(scores, np.cumsum(places) - places, right)
    trust = 1 / (1 + np.exp(np.minimum(losses - HOPELESS, 30))) if sceptical else 1
    weight = np.array([lesson.weight for lesson in batch]) * trust
    slope = (slope * np.repeat(weight, places)).astype(np.float32)

    gradients = [slope @ measures]
    rows = np.flatnonzero(np.repeat(np.abs(slope) > 1e-3, sizes))  # Skip the many with no slope.
    back = np.repeat(slope, sizes)[rows, None]
    for layer, values in zip(layers[::-1], fed[::-1], strict=True):
        gradients.append(np.column_stack([back.T @ values[rows], back.sum(axis=0)]))
        back = (back @ layer[:, :-1]) * (values[rows] > 0)
    return gradients[::-1]
