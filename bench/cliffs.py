"""Every model on the hard designs, beside its fastest peer: `python bench/cliffs.py [pattern]`.

These are the cases of `cases/hard_designs.py`. They are many and quick, so each interpreter is
started once, and a peer is stopped after a second. The peers' times and answers are kept in
`build/cliffs`; delete it to time them again.
"""

import argparse
import dataclasses
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache
from itertools import groupby
from pathlib import Path

import numpy as np

from cases.hard_designs import CASES, REAL
from harness import HERE, R, Unavailable, _r_script, save

KEPT = HERE.parent / "build" / "cliffs"
CAP = 1.0
# A time is the best of the runs that start within this many seconds, and of two if they are quick.
REPEAT_FOR = 0.05
QUICK = 0.15
# The lasso's peers are often a few percent from the optimum at their default tolerances.
AGREEMENT = 0.1
# OpenBLAS's threads keep the cores busy for this long after a call.
BLAS_SPIN = 0.06
WARM = set()  # the contenders that have run once, and so have loaded their code

R_MEASURE = f"""
measure <- function(call, answer, folder) {{
  times <- c()
  while (sum(times) < {REPEAT_FOR} || (length(times) == 1 && times < {QUICK})) {{
    start <- Sys.time()
    setTimeLimit(elapsed = {CAP})
    result <- tryCatch(call(), finally = setTimeLimit())
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }}
  writeBin(as.double(answer(result)), file.path(folder, "answer.bin"))
  min(times)
}}"""
R_SERVER = """
input <- file("stdin", "r")
while (length(script <- readLines(input, 1))) {
  capture.output(reply <- tryCatch(source(script)$value, error = conditionMessage))
  cat(gsub("\\n", " ", reply), "\\n")
  flush(stdout())
}"""


def serve():
    """Answers each line of input as `R_SERVER` does: with the seconds, or an error's message."""

    def stop(*_):
        raise TimeoutError("reached elapsed time limit")

    warnings.simplefilter("ignore")
    signal.signal(signal.SIGALRM, stop)
    for line in sys.stdin:
        index, name, folder = json.loads(line)
        contender, times = CASES[index].contenders[name], []
        try:
            call = contender.prepare(**{p.stem: np.load(p) for p in Path(folder).glob("*.npy")})
            while sum(times) < REPEAT_FOR or (len(times) == 1 and times[0] < QUICK):
                signal.setitimer(signal.ITIMER_REAL, 0 if name == "lsq" else CAP)
                start = time.perf_counter()
                result = call()
                times.append(time.perf_counter() - start)
                signal.alarm(0)
            np.asarray(contender.answer(result), np.float64).tofile(f"{folder}/answer.bin")
            print(min(times), flush=True)
        except Exception as error:
            signal.alarm(0)
            print(" ".join(str(error).split()), flush=True)


@cache
def server(*command):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    try:
        return subprocess.Popen(command, env=environment, text=True, bufsize=1, **pipes)
    except FileNotFoundError as error:
        raise Unavailable(str(error)) from None


def measure(index, name, data, folder):
    """The seconds, or else an error's message, and the answer."""
    contender = CASES[index].contenders[name]
    if id(contender) not in WARM:
        WARM.add(id(contender))
        measure(index, name, data, folder)
    if isinstance(contender, R):
        process = server(os.environ.get(f"LSQ_BENCH_{name.upper()}", "Rscript"), "-e", R_SERVER)
        quick = dataclasses.replace(contender, setup=contender.setup + R_MEASURE)
        request = folder / "script.R"
        request.write_text(_r_script(quick, data, folder))
    else:
        python = os.environ.get(contender.interpreter_variable or "", sys.executable)
        process = server(python, __file__, "--serve")
        request = json.dumps([index, name, str(folder)])
    print(request, file=process.stdin)
    reply = process.stdout.readline().strip()
    try:
        return float(reply), np.fromfile(folder / "answer.bin")
    except ValueError:
        if re.search("No module named|no package called|No such file", reply):
            raise Unavailable(reply) from None
        return reply, np.empty(0)


def measure_peer(index, name, data, folder):
    path = KEPT / (re.sub(r"\W+", "_", f"{CASES[index].name} {name}") + ".npz")
    if not path.exists():
        seconds, answer = measure(index, name, data, folder)
        np.savez(path, seconds=seconds, answer=answer)
        time.sleep(BLAS_SPIN)
    with np.load(path) as kept:
        return kept["seconds"].item(), kept["answer"]


def run_cell(index):
    """lsq's seconds, and those of each peer that agrees with it or was stopped. Prints them all."""
    case, peers = CASES[index], {}
    data = case.data()
    with tempfile.TemporaryDirectory() as folder:
        save(data, Path(folder))
        ours, reference = measure(index, "lsq", data, Path(folder))
        if isinstance(ours, str):
            raise Unavailable(f"lsq refuses it: {ours[:60]}")
        notes = [f"{case.name:<52}{1000 * ours:8.2f} ms"]
        for name in list(case.contenders)[1:]:
            try:
                seconds, answer = measure_peer(index, name, data, Path(folder))
            except Unavailable:
                notes.append(f"{name} is absent")
                continue
            if isinstance(seconds, float):
                difference = case.judge(data, reference, answer)
                notes.append(f"{name} {seconds / ours:.1f}× (differs {difference:.0e})")
                if difference < AGREEMENT:
                    peers[name] = seconds
            elif "time limit" in seconds:
                notes.append(f"{name} over {CAP / ours:.0f}×")
                peers[f"{name}, stopped"] = CAP
            else:
                notes.append(f"{name} fails: {seconds[:40]}")
    print("   ".join(notes), flush=True)
    return ours, peers


def summary(row, cells):
    """One line of a Markdown table, from lsq's and the peers' seconds on each design."""
    slowdowns, ratios = {}, {}
    for design, (ours, peers) in cells.items():
        twin = f"independent as {design}" if design in REAL else "independent"
        if twin in cells and not design.startswith("independent"):
            slowdowns[design] = ours / cells[twin][0]
        if peers:
            fastest = min(peers, key=peers.get)
            ratios[f"{design}; {fastest}"] = peers[fastest] / ours
    if not (slowdowns and ratios and "independent" in cells):
        return f"| {row} | incomplete |"
    slowest, closest = max(slowdowns, key=slowdowns.get), min(ratios, key=ratios.get)
    return (
        f"| {row} | {1000 * cells['independent'][0]:.1f} ms | {slowdowns[slowest]:.1f} ({slowest}) "
        f"| {np.median(list(ratios.values())):.1f} | {ratios[closest]:.1f} ({closest}) |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the names")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve()
    import threadpoolctl  # adelie's interpreter, which only serves, may lack it

    threadpoolctl.threadpool_limits(1)
    KEPT.mkdir(parents=True, exist_ok=True)
    chosen = [k for k, case in enumerate(CASES) if re.search(options.pattern, case.name)]
    lines = ["", "| Model | Independent | Worst slowdown | Median ratio | Least ratio |"]
    lines.append("|---" * 5 + "|")
    for row, indices in groupby(chosen, lambda k: CASES[k].name.partition(": ")[0]):
        cells = {}
        for index in indices:
            try:
                cells[CASES[index].name.partition(": ")[2]] = run_cell(index)
            except Unavailable as reason:
                print(f"{CASES[index].name:<52}skipped: {reason}")
        lines.append(summary(row, cells))
    print("\n".join(lines))


if __name__ == "__main__":
    main()
