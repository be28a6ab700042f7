"""Importing the readers of file formats, which are an optional part of the installation."""

import importlib
from typing import Any


def library(name: str, purpose: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(f"{purpose} needs {name}: pip install 'lsq-core[formats]'") from error
