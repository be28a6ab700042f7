"""Three small public data sets, as pandas frames, and simulated genotypes."""

from __future__ import annotations

from importlib.resources import files

import pandas as pd

from lsq.datasets.cohort import SimulatedCohort, simulate_cohort
from lsq.datasets.simulation import simulate_genotypes

__all__ = [
    "SimulatedCohort",
    "cats",
    "prostate",
    "simulate_cohort",
    "simulate_genotypes",
    "sleepstudy",
]


def _read(name: str, *factors: str) -> pd.DataFrame:
    with (files(__name__) / f"{name}.csv").open(encoding="utf-8") as file:
        return pd.read_csv(file).astype(dict.fromkeys(factors, "category"))


def cats() -> pd.DataFrame:
    """Sex, body weight (Bwt, kg) and heart weight (Hwt, g) of 144 cats.

    Fisher (1947), Biometrics 3, 65–68, as distributed in Venables and Ripley's MASS.

    Returns
    -------
    pandas.DataFrame
        Columns Sex (a category), Bwt and Hwt.

    Examples
    --------
    >>> cats().shape
    (144, 3)
    """
    return _read("cats", "Sex")


def prostate() -> pd.DataFrame:
    """Log prostate-specific antigen (lpsa) and eight clinical measures of 97 men.

    Stamey et al. (1989), Journal of Urology 141, 1076–1083, as distributed in Faraway's package,
    with the weights of subjects 32 and 89 corrected.

    Returns
    -------
    pandas.DataFrame
        Columns lcavol, lweight, age, lbph, svi, lcp, gleason, pgg45 and lpsa.

    Examples
    --------
    >>> prostate().shape
    (97, 9)
    """
    return _read("prostate")


def sleepstudy() -> pd.DataFrame:
    """Reaction time (ms) of 18 subjects over ten days of restricted sleep.

    Belenky et al. (2003), Journal of Sleep Research 12, 1–12, as distributed in lme4.

    Returns
    -------
    pandas.DataFrame
        Columns Reaction, Days and Subject (a category).

    Examples
    --------
    >>> sleepstudy().shape
    (180, 3)
    """
    return _read("sleepstudy", "Subject")
