"""Times one Python contender: the best of several warm runs, or one run if it is slow."""

import ctypes
import importlib
import json
import sys
import time
from pathlib import Path

import numpy as np


def megabytes(field):
    if sys.platform != "linux":
        return float("nan")
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1000


def reset_peak():
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    return megabytes("VmRSS")


def main(group, index, name, folder):
    folder = Path(folder)
    contender = importlib.import_module(f"cases.{group}").CASES[int(index)].contenders[name]
    call = contender.prepare(**{path.stem: np.load(path) for path in folder.glob("*.npy")})
    times = []
    while not times or (times[0] < 5 and (len(times) < 3 or sum(times[1:]) < 1)):
        result = None
        if len(times) < 2:
            before = reset_peak()
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        if len(times) <= 2:
            peak = megabytes("VmHWM") - before
    np.asarray(contender.answer(result), np.float64).tofile(folder / "answer.bin")
    (folder / "result.json").write_text(json.dumps({"seconds": min(times), "megabytes": peak}))


if __name__ == "__main__":
    main(*sys.argv[1:])
