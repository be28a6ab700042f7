"""The jobs that breadth.py times. Each module adds its own to `JOBS`."""

from collections.abc import Callable
from typing import NamedTuple

# Small, usual and ten times the usual.
TALL = [(510, 9), (31_000, 43), (310_000, 43)]
WIDE = [(83, 640), (210, 5300), (210, 53_000)]
COHORTS = [(210, 900), (1100, 6000), (1100, 60_000)]

DENSE = ["C", "Fortran", "strided", "float32", "int64", "pandas", "Polars"]
MATRICES = [*DENSE, "sparse"]
FORMULAS = ["formula", "Polars formula"]
EVERY_TALL = [*MATRICES, *FORMULAS]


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
        job(f"{name}, tall", peer, TALL, EVERY_TALL)(calls)
        return job(f"{name}, wide", peer, WIDE, [*MATRICES, "Genotypes"])(calls)

    return register
