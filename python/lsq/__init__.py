"""lsq: fast, exact linear models."""

import importlib
from typing import TYPE_CHECKING, Any

from lsq.linear.numpy_lstsq import lstsq
from lsq.runtime.settings import cache_budget, show_config, threads

if TYPE_CHECKING:
    from lsq import datasets, plot
    from lsq.chunked.accumulator import Accumulator
    from lsq.genomics.clumping import clump
    from lsq.genomics.components import pca
    from lsq.genomics.genotypes import Genotypes
    from lsq.genomics.phenotypes import read_phenotypes
    from lsq.genomics.plink_files import read_plink
    from lsq.genomics.relatedness import kinship
    from lsq.genomics.scanning import scan
    from lsq.inputs.scaling import standardize
    from lsq.linear.least_squares import leverage, ols
    from lsq.linear.many import ols_many
    from lsq.linear.variance_analysis import anova
    from lsq.mixed.known_covariances import blup
    from lsq.mixed.models import lmm
    from lsq.quadratic.models import bayes, penalized
    from lsq.quadratic.smooth_models import gam, spline
    from lsq.shrinkage.lasso_models import lasso, lasso_cv, lasso_path
    from lsq.shrinkage.ridge_models import ridge, ridge_cv, ridge_path
    from lsq.shrinkage.stability import stability_selection

__version__ = "0.1.0"
__all__ = [
    "Accumulator",
    "Genotypes",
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
    "chunked.accumulator": ["Accumulator"],
    "genomics.clumping": ["clump"],
    "genomics.components": ["pca"],
    "genomics.genotypes": ["Genotypes"],
    "genomics.phenotypes": ["read_phenotypes"],
    "genomics.plink_files": ["read_plink"],
    "genomics.relatedness": ["kinship"],
    "genomics.scanning": ["scan"],
    "inputs.scaling": ["standardize"],
    "linear.least_squares": ["leverage", "ols"],
    "linear.many": ["ols_many"],
    "linear.variance_analysis": ["anova"],
    "mixed.known_covariances": ["blup"],
    "mixed.models": ["lmm"],
    "quadratic.models": ["bayes", "penalized"],
    "quadratic.smooth_models": ["gam", "spline"],
    "shrinkage.lasso_models": ["lasso", "lasso_cv", "lasso_path"],
    "shrinkage.ridge_models": ["ridge", "ridge_cv", "ridge_path"],
    "shrinkage.stability": ["stability_selection"],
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
