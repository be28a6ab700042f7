"""The jobs that breadth.py times. Each module adds its own to `JOBS`."""

from collections.abc import Callable
from typing import NamedTuple

# Small, usual and ten times the usual.
TALL = [(230, 7), (23_000, 37), (230_000, 37)]
WIDE = [(47, 310), (190, 4700), (190, 47_000)]
COHORTS = [(150, 700), (1300, 5000), (1300, 50_000)]

DENSE = ["C", "Fortran", "strided", "float32", "int64", "pandas", "Polars"]
MATRICES = [*DENSE, "sparse"]
FORMULAS = ["formula", "Polars formula"]


class Job(NamedTuple):
    """`calls(given)` returns two functions that do the same work: lsq's, and the peer's."""

    group: str
    name: str
    peer: str
    sizes: list[tuple[int, int]]
    ways: list[str]
    calls: Callable


JOBS: list[Job] = []


def job(name, peer, sizes, ways):
    def register(calls):
        JOBS.append(Job(calls.__module__.rpartition(".")[2], name, peer, sizes, ways, calls))
        return calls

    return register


def tall_and_wide(name, peer):
    """For a model that takes every kind of X."""

    def register(calls):
        job(f"{name}, tall", peer, TALL, [*MATRICES, *FORMULAS])(calls)
        return job(f"{name}, wide", peer, WIDE, [*MATRICES, "Genotypes"])(calls)

    return register
