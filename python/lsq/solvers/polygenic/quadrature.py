"""Quadratic forms v'f(K)v for every function f at once, by Lanczos' method.

The steps from one vector v give nodes λ and weights w with v'f(K)v/v'v ≈ Σ w f(λ), a Gauss rule.
For a random v that estimates the mean of f over the eigenvalues of K (Ubaru, Chen and Saad 2017).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from lsq._types import Floats
from lsq.runtime.lapack import lapack_threads

# The products are in float32, so a remainder below this share of one is only rounding.
_EXHAUSTED = 1e-5
_CONTINUED_STEPS = 8


class Quadrature(NamedTuple):
    """A row of nodes and weights for each vector. Each row of weights sums to 1."""

    nodes: Floats
    weights: Floats

    def take(self, vectors: slice) -> Quadrature:
        return Quadrature(self.nodes[vectors], self.weights[vectors])

    def mean(self, function: Callable[[Floats], Floats]) -> Floats:
        """The mean of the vectors' estimates. `function` may add leading axes."""
        return np.asarray((function(self.nodes) * self.weights).sum(axis=-1).mean(axis=-1))

    def with_mean_node(self, known: float) -> Quadrature:
        """Tilted to a known trace of K: a control variate, which removes most sampling error."""
        deviations = self.nodes - self.mean(lambda nodes: nodes)
        variance = self.mean(lambda _: deviations**2)
        if variance <= (_EXHAUSTED * known) ** 2:
            return self
        tilt = (known - self.mean(lambda nodes: nodes)) / variance
        return Quadrature(self.nodes, self.weights * (1 + tilt * deviations))


def lanczos_steps(apply: Callable[[Floats], Floats], vectors: Floats) -> Iterator[Quadrature]:
    """Ever better rules for each column of `vectors`, at one call of `apply` each."""
    # The products come back by columns, and arithmetic between two layouts is slow.
    current: Floats = np.asfortranarray(_normalized(vectors, _norms(vectors)))
    previous: Floats = np.zeros(current.shape, order="F")
    coupling: Floats = np.zeros(vectors.shape[1])
    # The tridiagonal matrix of the steps is LL', where L has these on and below its diagonal.
    pivots: list[Floats] = []
    links = [coupling]
    while True:
        image = apply(current)
        size = _norms(image)
        image -= np.multiply(coupling, previous, out=previous)
        diagonal = np.einsum("ij,ij->j", image, current)
        image -= np.multiply(diagonal, current, out=previous)
        pivots.append(np.sqrt(np.maximum(diagonal - links[-1] ** 2, 0)))
        coupling = _norms(image)
        coupling[(coupling <= _EXHAUSTED * size) | (pivots[-1] ** 2 <= _EXHAUSTED**2 * size)] = 0
        links.append(_normalized(coupling, pivots[-1]))
        yield _continued_rule(pivots, links[1:])
        previous = current
        current = _normalized(image, coupling)


def _continued_rule(pivots: list[Floats], links: list[Floats]) -> Quadrature:
    """The rule if the last step were repeated, which is nearer the truth than Gauss's.

    For a large random matrix the steps become all alike, so this saves about half of them.
    """
    order = len(pivots) + _CONTINUED_STEPS
    steps = np.minimum(np.arange(order), len(pivots) - 1)
    factor = np.zeros((len(pivots[0]), order, order))
    factor[:, range(order), range(order)] = np.array(pivots)[steps].T
    factor[:, range(1, order), range(order - 1)] = np.array(links)[steps[:-1]].T
    with lapack_threads(1):
        nodes, rotation = np.linalg.eigh(factor @ factor.transpose(0, 2, 1))
    return Quadrature(np.maximum(nodes, 0), rotation[:, 0] ** 2)


def _norms(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->j", vectors, vectors)))


def _normalized(vectors: Floats, norms: Floats) -> Floats:
    return vectors / np.where(norms > 0, norms, np.inf)
