"""lsq: fast, exact linear models."""

import importlib
from typing import TYPE_CHECKING, Any

from lsq.models.numpy_lstsq import lstsq
from lsq.runtime.errors import InputError
from lsq.runtime.settings import cache_budget, show_config, threads

if TYPE_CHECKING:
    from lsq import datasets, plot
    from lsq.genomics.clumping import clump
    from lsq.genomics.components import pca
    from lsq.genomics.genotypes import Genotypes
    from lsq.genomics.phenotypes import read_phenotypes
    from lsq.genomics.plink_files import read_plink
    from lsq.genomics.relatedness import kinship
    from lsq.genomics.scanning import scan
    from lsq.inputs.scaling import standardize
    from lsq.inputs.streaming.accumulator import Accumulator
    from lsq.models.anova import anova
    from lsq.models.blup import blup
    from lsq.models.lasso import lasso, lasso_cv, lasso_path
    from lsq.models.least_squares import leverage, ols, ols_many
    from lsq.models.mixed import lmm
    from lsq.models.quadratic import bayes, penalized
    from lsq.models.ridge import ridge, ridge_cv, ridge_path
    from lsq.models.smooths import gam, spline
    from lsq.models.stability import stability_selection

__version__ = "0.1.0"
__all__ = [
    "Accumulator",
    "Genotypes",
    "InputError",
    "anova",
    "bayes",
    "blup",
    "cache_budget",
    "clump",
    "datasets",
    "gam",
    "kinship",
    "lasso",
    "lasso_cv",
    "lasso_path",
    "leverage",
    "lmm",
    "lstsq",
    "ols",
    "ols_many",
    "pca",
    "penalized",
    "plot",
    "read_phenotypes",
    "read_plink",
    "ridge",
    "ridge_cv",
    "ridge_path",
    "scan",
    "show_config",
    "spline",
    "stability_selection",
    "standardize",
    "threads",
]

# Everything but the backend is imported on first use: SciPy alone takes over 100 ms.
_SUBMODULES = ("datasets", "plot", "sklearn")
_HOMES = {
    "inputs.streaming.accumulator": ["Accumulator"],
    "genomics.clumping": ["clump"],
    "genomics.components": ["pca"],
    "genomics.genotypes": ["Genotypes"],
    "genomics.phenotypes": ["read_phenotypes"],
    "genomics.plink_files": ["read_plink"],
    "genomics.relatedness": ["kinship"],
    "genomics.scanning": ["scan"],
    "inputs.scaling": ["standardize"],
    "models.least_squares": ["leverage", "ols", "ols_many"],
    "models.anova": ["anova"],
    "models.blup": ["blup"],
    "models.mixed": ["lmm"],
    "models.quadratic": ["bayes", "penalized"],
    "models.smooths": ["gam", "spline"],
    "models.lasso": ["lasso", "lasso_cv", "lasso_path"],
    "models.ridge": ["ridge", "ridge_cv", "ridge_path"],
    "models.stability": ["stability_selection"],
}


def __dir__() -> list[str]:
    return sorted({*__all__, *globals()})


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _SUBMODULES:
            return importlib.import_module(f"lsq.{name}")
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"lsq.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'lsq' has no attribute {name!r}")
