"""Models the speed-up on many cores: `python bench/scaling.py [case …] [--detail] [--measure]`.

Each case runs on one thread, while the core records the processor time of every task and of
the serial stretches between loops. The record is then replayed on 16 and 64 workers under the
pool's rules, with nested loops, merge trees and pipeline waits. This is a model: it is blind to
memory bandwidth and caches. LAPACK has threads of its own, so its time is shown apart and left out
of the modelled speed-up. Everything else that Python and NumPy do counts as serial.
"""

import argparse
import functools
import heapq
import importlib
import itertools
import time
from bisect import bisect_left
from collections import defaultdict, deque
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import scipy.linalg

import lsq
from harness import Unavailable
from lsq import _core

WORKERS = (16, 64)
# Assumed delays, in seconds: to join a loop while spinning, to join it from sleep, and to see a
# step of a pipeline. The pool's threads sleep after SPIN.
JOIN = 5e-6
WAKE = 50e-6
HAND_OVER = 1e-6
SPIN = 200e-6
# TraceEvent::Kind in cpp/runtime/trace.hpp.
LOOP_START, TASK_END, LOOP_END, PUBLISH, WAIT, ARRIVE = range(6)
LAPACK = ("eigh", "eigvalsh", "svd", "qr", "cholesky", "solve", "inv")


def from_cases(group, text):
    """The call of lsq in the first case of a group whose name holds `text`."""
    case = next(c for c in importlib.import_module(f"cases.{group}").CASES if text in c.name)
    return next(iter(case.contenders.values())).prepare(**case.data())


def kinship():
    G = lsq.datasets.simulate_genotypes(4000, 20_000)
    return lambda: lsq.kinship(G)


def mixed_scan():
    G = lsq.datasets.simulate_genotypes(2000, 30_000)
    y = G[:, :50].to_numpy().sum(axis=1) + 5 * np.random.default_rng(0).standard_normal(2000)
    K = lsq.kinship(G[:, :5000])
    return lambda: lsq.scan(G, y, kinship=K)


CASES = {
    "lstsq": "least_squares:lstsq 1,000,000 × 50",
    "lstsq_200": "least_squares:lstsq 200,000 × 200",
    "lstsq_householder": "least_squares:correlation 0.99999",
    "lstsq_1000": "least_squares:lstsq 50,000 × 1,000",
    "lstsq_2000": "least_squares:lstsq 4,000 × 2,000",
    "lstsq_wide": "least_squares:lstsq 500 × 20,000",
    "ols": "least_squares:leverage 1,000,000 × 50",
    "ols_many": "inference:1% NaN",
    "ridge_tall": "ridge:ridge 200,000 × 200",
    "ridge_wide": "ridge:ridge 1,000 × 100,000",
    "ridge_cv": "ridge:leave-one-out, 200,000 × 200",
    "ridge_cv_wide": "ridge:leave-one-out, 1,000 × 100,000",
    "lasso_path": "lasso_path:1,000 × 100,000",
    "lasso_path_tall": "lasso_path:100,000 × 500",
    "lasso_cv": "lasso_cv:1,000 × 100,000",
    "lasso_cv_tall": "lasso_cv:100,000 × 500",
    "lmm": "mixed:(x | g) + (1 | h)",
    "lmm_crossed": "mixed:InstEval",
    "gam": "mixed:100,000 rows",
    "scan": "genomics:20,000 × 100,000, 1% missing",
    "kinship": kinship,
    "mixed_scan": mixed_scan,
}


@dataclass(eq=False)
class Loop:
    """A task is a list of steps (seconds, kind, argument): work, and then an event."""

    place: str
    outer: tuple  # the loops that this one is nested in
    tasks: list = field(default_factory=list)
    seconds: float = 0.0
    serial_before: float = 0.0


@dataclass
class Trace:
    loops: list  # the outermost ones
    serial: dict  # seconds, by the loops on either side
    lapack: float


def record(call):
    """Runs `call` on one thread. Returns its start and end, the events and the LAPACK calls."""
    spans, originals = [], []

    def clocked(function, *args, **options):
        start = time.thread_time()
        result = function(*args, **options)
        spans.append((start, time.thread_time()))
        return result

    for module, name in itertools.product((np.linalg, scipy.linalg), LAPACK):
        originals.append((module, name, getattr(module, name)))
        setattr(module, name, functools.partial(clocked, getattr(module, name)))
    try:
        with lsq.threads(1):
            _core.start_trace()
            start = time.thread_time()
            result = call()  # freed after the clock stops
            end = time.thread_time()
    finally:
        events = _core.stop_trace()
        for original in originals:
            setattr(*original)
    del result
    return start, end, events, spans


def quickest_record(call):
    """Of the runs that fit in two seconds. A stray page fault can double a serial stretch."""
    records = []
    while len(records) < 7 and sum(end - start for start, end, *_ in records) < 2:
        records.append(record(call))
    return min(records, key=lambda found: found[1] - found[0])


def parse(start, end, events, lapack_spans):
    clock_cost = np.median(np.diff([time.thread_time() for _ in range(1000)]))
    trace = Trace([], defaultdict(float), 0.0)
    spans = deque(lapack_spans)
    published = defaultdict(list)  # by pipeline: (step, number of the event)
    stack = []

    def add_serial(seconds, since, until, next_place):
        while spans and spans[0][1] <= until:
            first, last = spans.popleft()
            if first >= since:  # inside a task, LAPACK has one thread and is work like any other
                trace.lapack += last - first
                seconds -= last - first
        last_place = trace.loops[-1].place if trace.loops else "start"
        trace.serial[f"{last_place} → {next_place}"] += seconds
        return seconds

    previous = loop_end = start
    serial = 0.0
    for number, event in enumerate(events):
        seconds = max(0.0, event.seconds - previous - clock_cost)
        previous, kind, argument = event.seconds, event.kind, event.object
        if kind == LOOP_START:
            place = f"{'/'.join(Path(event.file).parts[-2:])}:{event.line}"
            argument = Loop(place, tuple(stack), [[]])
        elif kind == PUBLISH:
            steps = published[event.object]
            if steps and steps[-1][0] >= event.step:  # a new pipeline at the same address
                steps.clear()
            steps.append((event.step, number))
            argument = number
        elif kind == WAIT:
            steps = published[event.object]
            argument = steps[bisect_left(steps, (event.step,))][1]

        if stack:
            stack[0].seconds += seconds
            stack[-1].tasks[-1].append((seconds, kind, argument))
        else:
            serial += seconds
            if kind == PUBLISH:  # before any loop that could wait for it
                published[event.object][-1] = (event.step, None)

        if kind == LOOP_START:
            if not stack:
                argument.serial_before = add_serial(serial, loop_end, previous, place)
                serial = 0.0
                trace.loops.append(argument)
            stack.append(argument)
        elif kind == TASK_END:
            stack[-1].tasks.append([])
        elif kind == LOOP_END:
            stack.pop().tasks.pop()
            loop_end = previous
    add_serial(serial + end - previous, loop_end, end, "end")
    return trace


class Replay:
    """One outermost loop on simulated workers.

    A worker is a generator. It yields the seconds that it works, or a list in which to wait.
    """

    def __init__(self, loop, workers):
        self.now = 0.0
        self.ready = []
        self.order = itertools.count()
        self.unclaimed = {}  # the tasks of the open loops, oldest loop first
        self.active = defaultdict(int)
        self.idle = []
        self.owners = []  # those who wait for the last tasks of their loops
        self.published = {None}
        self.waiting = defaultdict(list)
        self.arrived = {}
        self.wake([self.run_loop(loop)], 0.0)
        delay = WAKE if loop.serial_before > SPIN else JOIN
        self.wake([self.serve() for _ in range(workers - 1)], delay)

    def seconds(self):
        while True:
            self.now, _, worker = heapq.heappop(self.ready)
            request = next(worker, None)
            if request is None:  # only the owner of the outermost loop ever ends
                return self.now
            if isinstance(request, list):
                request.append(worker)
            else:
                self.wake([worker], request)

    def wake(self, workers, delay):
        while workers:
            heapq.heappush(self.ready, (self.now + delay, next(self.order), workers.pop()))

    def rank(self, loop):
        return len(loop.outer), self.active[loop]

    def serve(self):
        while True:
            if self.unclaimed:
                yield from self.work(min(self.unclaimed, key=self.rank))
            else:
                yield self.idle

    def run_loop(self, loop):
        self.unclaimed[loop] = deque(loop.tasks)
        self.wake(self.idle, JOIN)
        self.wake(self.owners, JOIN)
        yield from self.work(loop)
        while self.active[loop]:
            nested = [other for other in self.unclaimed if loop in other.outer]
            if nested:
                yield from self.work(min(nested, key=self.rank))
            else:
                yield self.owners

    def work(self, loop):
        self.active[loop] += 1
        while loop in self.unclaimed:
            task = self.unclaimed[loop].popleft()
            if not self.unclaimed[loop]:
                del self.unclaimed[loop]
            yield from self.run_task(deque(task), loop)
        self.active[loop] -= 1
        if not self.active[loop]:
            self.wake(self.owners, HAND_OVER)

    def run_task(self, steps, loop):
        while steps:
            seconds, kind, argument = steps.popleft()
            yield seconds
            if kind == LOOP_START:
                yield from self.run_loop(argument)
            elif kind == PUBLISH:
                self.published.add(argument)
                self.wake(self.waiting.pop(argument, []), HAND_OVER)
            elif kind == WAIT and argument not in self.published:
                yield self.waiting[argument]
            elif kind == ARRIVE:
                # The merge was recorded in the right child's task, and falls to the later child.
                if (loop, argument) not in self.arrived:
                    self.arrived[loop, argument] = steps
                    return
                steps = max(steps, self.arrived.pop((loop, argument)), key=merges_first)


def merges_first(steps):
    """Orders the rests of two tasks that meet at a node: the left one only ends."""
    return len(steps), steps[0][0]


def best_time(call, threads):
    times = []
    with lsq.threads(threads):
        while len(times) < 5 and sum(times) < 1.5:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
    return min(times)


def print_detail(trace, replayed):
    print("  Longest serial stretches, in ms:")
    for place, seconds in sorted(trace.serial.items(), key=lambda item: -item[1])[:6]:
        print(f"    {1e3 * seconds:9.2f}  {place}")
    totals = defaultdict(float)
    for loop, times in zip(trace.loops, replayed, strict=True):
        totals[loop.place] += np.array([1, len(loop.tasks), loop.seconds, *times])
    print(
        f"  Longest loops: runs, tasks a run, and ms on 1, {WORKERS[0]} and {WORKERS[1]} workers:"
    )
    for place, (runs, tasks, *times) in sorted(totals.items(), key=lambda item: -item[1][-1])[:6]:
        columns = "".join(f"{1e3 * seconds:10.2f}" for seconds in times)
        print(f"    {runs:6.0f}{tasks / runs:8.0f}{columns}  {place}")


def report(name, call, options):
    if not options.cold:
        call()
    trace = parse(*quickest_record(call))
    replayed = [[Replay(loop, workers).seconds() for workers in WORKERS] for loop in trace.loops]
    serial = sum(trace.serial.values())
    total = serial + sum(loop.seconds for loop in trace.loops)
    modelled = serial + np.reshape(replayed, (-1, len(WORKERS))).sum(axis=0)
    line = f"{name:<18}{total:8.3f} s{trace.lapack:8.3f} s{serial / total:8.1%}"
    line += "".join(f"{total / seconds:9.1f}×" for seconds in modelled)
    if options.measure:
        line += f"{best_time(call, 1) / best_time(call, _core.thread_count()):11.2f}×"
    print(line, flush=True)
    if options.detail:
        print_detail(trace, replayed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    names = f"some of {', '.join(CASES)}; or group:text, as for run.py"
    parser.add_argument("cases", nargs="*", default=list(CASES), help=names)
    parser.add_argument("--detail", action="store_true", help="list what limits each case")
    parser.add_argument("--measure", action="store_true", help="also time it on the cores present")
    parser.add_argument("--cold", action="store_true", help="skip the run that warms imports up")
    options = parser.parse_args()
    print("Modelled speed-ups are blind to memory bandwidth, and leave out the time in LAPACK.")
    header = f"{'':<18}{'1 thread':>10}{'LAPACK':>10}{'serial':>8}"
    header += "".join(f"{f'model {workers}':>10}" for workers in WORKERS)
    print(header + (f"{f'measured {_core.thread_count()}':>12}" if options.measure else ""))
    for name in options.cases:
        case = CASES.get(name, name)
        if not callable(case) and ":" not in case:
            parser.error(f"there is no case {name!r}: choose {names}")
        try:
            report(name, case() if callable(case) else from_cases(*case.split(":", 1)), options)
        except (Unavailable, ImportError) as reason:
            print(f"{name:<18}skipped: {reason}")


if __name__ == "__main__":
    main()
