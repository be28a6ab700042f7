"""Prints lsq beside its peers: `python bench/run.py [group[:text] …] [--only name,name]`."""

import argparse
import importlib
import tempfile
from pathlib import Path

import threadpoolctl

import lsq
from harness import HERE, Unavailable, measure, relative_difference, save

GROUPS = sorted(path.stem for path in (HERE / "cases").glob("[a-z]*.py"))
DEFAULT = ["least_squares", "ridge", "lasso_path"]


def duration(seconds):
    unit, size = next(u for u in (("s", 1), ("ms", 1e-3), ("µs", 0)) if seconds >= u[1])
    return f"{seconds / (size or 1e-6):.3g} {unit}"


def run_case(group, index, case, only):
    print(f"\n{case.name}" + (f"   [target: {case.target}]" if case.target else ""), flush=True)
    try:
        data = case.data()
    except Unavailable as reason:
        print(f"  skipped: {reason}")
        return
    with tempfile.TemporaryDirectory() as folder:
        save(data, Path(folder))
        first = None
        for name, contender in case.contenders.items():
            if only and name not in only:
                continue
            try:
                seconds, memory, answer = measure(group, index, name, contender, data, Path(folder))
            except Unavailable as reason:
                print(f"  {name:<18}skipped: {reason}")
                continue
            first = first or (seconds, answer)
            accuracy = (case.judge or relative_difference)(data, first[1], answer)
            figures = f"{duration(seconds):>10}{seconds / first[0]:>8.2f}×{memory:>8.0f} MB"
            print(f"  {name:<18}{figures}   {accuracy}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=DEFAULT, help=f"all, or some of {GROUPS}")
    parser.add_argument("--only", type=lambda text: text.split(","), help="contenders to run")
    options = parser.parse_args()
    lsq.show_config()
    for library in threadpoolctl.threadpool_info():
        print(f"{'NumPy BLAS':<21}{library['internal_api']} {library.get('architecture')}")
    print("\nColumns: time, time over lsq's, peak memory beyond the inputs, accuracy.")
    for choice in GROUPS if options.groups == ["all"] else options.groups:
        group, _, text = choice.partition(":")
        for index, case in enumerate(importlib.import_module(f"cases.{group}").CASES):
            if text in case.name:
                run_case(group, index, case, options.only)


if __name__ == "__main__":
    main()
