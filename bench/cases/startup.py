import subprocess
import sys

from harness import Case, Python


def importing(module):
    return Python(
        lambda: lambda: subprocess.run([sys.executable, "-c", f"import {module}"], check=True),
        lambda _: [],
    )


CASES = [
    Case(
        "import", dict, {"lsq": importing("lsq"), "NumPy": importing("numpy")}, "at most 50 ms more"
    )
]
