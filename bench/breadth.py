"""Every public function, through each way in, at three sizes, beside the best peer.

docs/breadth.md summarises what it prints. Contenders share this process, with a pause between them.
"""

import argparse
import gc
import importlib
import re
import time
import warnings
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import matplotlib
import numpy as np

from jobs import JOBS
from jobs.given import Given
from measure import megabytes, reset_peak

GROUPS = {
    "models": "Models",
    "results": "Results",
    "families": "Binary and count responses",
    "plots": "Plots",
    "genomics": "Genomics",
    "files": "Files",
}
# A peer that takes this long, and is this far behind, is timed on the first way in alone.
SLOW_SECONDS, FAR_BEHIND = 1.0, 5
# A close contest gets more rounds, and each side keeps its best time.
CLOSE = 1.3
SPREAD = 1.4


class Measured(NamedTuple):
    seconds: float
    megabytes: float


def measure(call, seconds):
    """The best time of the runs that fit in `seconds`, at least two unless one is slow."""
    before, times = reset_peak(), []
    while len(times) < 2 - (sum(times) > SLOW_SECONDS) or sum(times) < seconds:
        gc.disable()  # as in timeit: a collection costs what the other jobs left on the heap
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        gc.enable()
    return Measured(min(times), megabytes("VmHWM") - before)


def one_round(pairs, seconds):
    """lsq's calls come first, because a peer's BLAS threads spin for a while afterwards."""
    gc.collect()
    time.sleep(0.15)
    ours, theirs = [measure(call, seconds) for call, _ in pairs], []
    for mine, (_, peer) in zip(ours, pairs, strict=True):
        hopeless = theirs and theirs[0].seconds > max(SLOW_SECONDS, FAR_BEHIND * mine.seconds)
        theirs.append(theirs[0] if hopeless else measure(peer, seconds))
    return ours, theirs


def compare(job, size, seconds, more_rounds):
    pairs = [job.calls(given(*size, way)) for way in job.ways]
    ours, theirs = one_round(pairs, seconds)
    for k, pair in enumerate(pairs):
        for _ in range(more_rounds if theirs[k].seconds < CLOSE * ours[k].seconds else 0):
            for side, (again,) in zip((ours, theirs), one_round([pair], seconds), strict=True):
                side[k] = side[k]._replace(seconds=min(side[k].seconds, again.seconds))
    return ours, theirs


@lru_cache(32)
def given(n, p, way):
    return Given(n, p, way)


def shapes(job, seed):
    """The job's sizes, with rows and columns each scaled by a factor that the seed draws."""
    rows, columns = SPREAD ** np.random.default_rng(seed).uniform(-1, 1, 2)
    return [(round(n * rows), max(round(p * columns), 5)) for n, p in job.sizes]


def figure(value):
    return f"{value:,.{2 if value < 1.095 else 1 if value < 9.95 else 0}f}"


def cell(ways, ours, theirs, every_way):
    ratios = [peer.seconds / mine.seconds for mine, peer in zip(ours, theirs, strict=True)]
    text = "–".join(dict.fromkeys(map(figure, (min(ratios), max(ratios)))))
    if every_way:
        text = ", ".join(
            f"{way} {ratio:.2f} ({1e3 * mine.seconds:.3g} ms)"
            for way, ratio, mine in zip(ways, ratios, ours, strict=True)
        )
    milliseconds = 1e3 * ours[0].seconds
    time_taken = f"{milliseconds:.2g}" if milliseconds < 10 else f"{milliseconds:,.0f}"
    memory = " / ".join(f"{max(0, *(m.megabytes for m in side)):,.0f}" for side in (ours, theirs))
    return f"**{text}** · {time_taken} ms · {memory} MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="to look for in a group or a job")
    parser.add_argument("--sizes", default="012", help="0 is small, 1 usual and 2 ten times that")
    parser.add_argument("--seed", type=int, default=0, help="draws the shapes")
    parser.add_argument("--shape", type=int, nargs=2, help="rows and columns, in place of those")
    parser.add_argument(
        "--ways", action="store_true", help="show the ratio and time of each way in"
    )
    parser.add_argument("--only", nargs="+", metavar="WAY", help="leave out the other ways in")
    parser.add_argument("--seconds", type=float, default=0.05, help="spent on each timing")
    parser.add_argument("--rounds", type=int, default=6, help="added to a close contest")
    options = parser.parse_args()
    for group in GROUPS:
        importlib.import_module(f"jobs.{group}")
    chosen = [job for job in JOBS if re.search(options.pattern, f"{job.group} {job.name}")]
    if options.only:
        chosen = [job._replace(ways=[w for w in job.ways if w in options.only]) for job in chosen]
        chosen = [job for job in chosen if job.ways]
    for group, jobs in groupby(chosen, lambda job: job.group):
        print(
            f"\n## {GROUPS[group]}\n\n| Job | Peer | Small | Usual | Ten times |\n"
            + "|---" * 5
            + "|"
        )
        for job in jobs:
            cells = [
                cell(job.ways, *compare(job, size, options.seconds, options.rounds), options.ways)
                for k, size in enumerate(
                    [options.shape] if options.shape else shapes(job, options.seed)
                )
                if str(k) in options.sizes
            ]
            print("|", " | ".join([job.name, job.peer, *cells]), "|", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    matplotlib.use("Agg")
    main()
