"""Runs scikit-learn's own tests, as installed with it, on lsq's estimators.

`python tools/sklearn_tests.py [pytest options]` counts the results by kind. It fails if a test
fails that `sklearn_differences.toml` does not explain.
"""

import inspect
import os
import re
import sys
import tomllib
from collections import Counter
from pathlib import Path

import pytest
from sklearn import linear_model

import lsq.sklearn

MODULES = ["base", "ridge", "coordinate_descent", "sparse_coordinate_descent", "logistic"]
ESTIMATOR = re.compile(rf"\b({'|'.join(lsq.sklearn.__all__)})\b")
DIFFERENCES = tomllib.loads(Path(__file__).with_name("sklearn_differences.toml").read_text())


def uses_an_estimator(item):
    """Whether the test, its parameters or a helper that it calls names one of lsq's classes."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    used = [getattr(item.module, name, None) for name in item.function.__code__.co_names]
    helpers = [
        value
        for value in (item.function, *parameters, *used)
        if inspect.isfunction(value) and value.__module__ == item.module.__name__
    ]
    bodies = [inspect.getsource(helper).partition("def ")[2] for helper in helpers]
    return ESTIMATOR.search(" ".join([*bodies, *map(repr, parameters)]))


class Tally:
    """A pytest plugin that sorts the results by kind."""

    def __init__(self):
        self.counts = Counter()
        self.unexplained = []

    def pytest_collection_modifyitems(self, items):
        items[:] = filter(uses_an_estimator, items)

    def pytest_runtest_logreport(self, report):
        if report.when != "call" and report.passed:
            return
        kind = report.outcome
        if report.failed:
            message = report.longreprtext
            kind = explain(report.head_line.partition("[")[0], message)
            if kind == "unexplained":
                self.unexplained.append(f"{report.head_line}: {message}")
        self.counts[kind] += 1


def explain(test, message):
    for kind, entry in DIFFERENCES.items():
        if test in entry.get("tests", ()) or entry.get("message", "\0") in message:
            return kind
    return "unexplained"


def main():
    for name in lsq.sklearn.__all__:
        setattr(linear_model, name, getattr(lsq.sklearn, name))
    folder = Path(linear_model.__file__).parent / "tests"
    files = [str(folder / f"test_{module}.py") for module in MODULES]
    options = ["-q", "--tb=no", "-rN", "--disable-warnings", "-p", "no:cacheprovider"]
    options += ["--config-file", os.devnull, "--confcutdir", str(folder.parents[1])]
    tally = Tally()
    status = pytest.main([*files, *options, *sys.argv[1:]], plugins=[tally])
    print(*(" ".join(line.split())[:300] for line in tally.unexplained), sep="\n")
    for kind, count in tally.counts.most_common():
        print(f"{count:>6}  {kind}")
    return bool(tally.unexplained) or status > pytest.ExitCode.TESTS_FAILED


if __name__ == "__main__":
    sys.exit(main())
