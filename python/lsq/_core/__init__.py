"""Loads the widest build of the compiled core that this processor runs, and stands in for it."""

import importlib
import importlib.util
import os
import sys

from lsq._cpu import best_level

_runnable = ["baseline", "v3", "v4"][: best_level + 1]
available = [level for level in _runnable if importlib.util.find_spec(f"lsq._core_{level}")]
if not available:
    raise ImportError("this installation of lsq has no build for this processor; reinstall it")

_level = os.environ.get("LSQ_ISA") or available[-1]
if _level not in available:
    raise ImportError(f"LSQ_ISA is {_level!r}, but the builds that run here are {available}")

_module = importlib.import_module(f"lsq._core_{_level}")
_module.available = available
sys.modules[__name__] = _module
