"""The jobs that breadth.py times. Each module adds its own to `JOBS`."""

from collections.abc import Callable
from typing import NamedTuple

# Small, usual and ten times the usual. breadth.py draws each job's shapes around these.
TALL = [(250, 8), (30_000, 40), (300_000, 40)]
WIDE = [(80, 640), (200, 5000), (200, 50_000)]
COHORTS = [(200, 900), (1000, 6000), (1000, 60_000)]

DENSE = ["C", "Fortran", "strided", "float32", "int64", "pandas", "Polars"]
MATRICES = [*DENSE, "sparse", "sparse rows"]
FORMULAS = ["formula", "Polars formula"]
EVERY_TALL = [*MATRICES, *FORMULAS]
FILES = ["pgen", "BGEN", "VCF"]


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
