"""`finemap`: which of many linked columns carry an effect."""

from __future__ import annotations

from typing import NamedTuple, overload

import numpy as np

from lsq._types import Data, Floats, Missing
from lsq.genomics.ld import adjusted_correlations, variants_of
from lsq.genomics.locus_statistics import LocusStatistics, read_statistics, refuse
from lsq.genomics.parameters import GENOMICS
from lsq.inputs.checks import flag, fraction, real_number, second_argument, whole_number
from lsq.inputs.model_data import Fitting, ModelData
from lsq.inputs.read import read_model
from lsq.linalg.dense import row_norms
from lsq.linalg.predictor import LinearPredictor
from lsq.results.finemap import FineMapping, FineMappingFit, Locus
from lsq.results.inference.distributions import t_neg_log10_p, t_p_value
from lsq.runtime.docstrings import documented
from lsq.runtime.errors import InputError
from lsq.runtime.log import logger
from lsq.runtime.progress import Progress
from lsq.solvers.finemap import Overexplained, credible_sets, single_effects
from lsq.solvers.finemap_check import fits_better_as_squares, misfits, panel_artefacts
from lsq.solvers.finemap_correlations import Correlations, StoredCorrelations

_MISFIT = "the correlations in ld do not fit the statistics of these variants, the worst first"
_CURE = "check their alleles, and that ld is of the scan's samples or ancestry and covariates"
_OVERRIDE = "; check_ld=False takes the statistics as they are"


class _Options(NamedTuple):
    max_effects: int
    level: float
    min_correlation: float
    tol: float

    def solve(self, R: Correlations, r: Floats, n: int) -> Locus:
        effects = single_effects(R, r, n, self.max_effects, self.tol)
        sets = credible_sets(effects, R, self.level, self.min_correlation)
        return Locus(effects, sets, self.level, self.max_effects)


@overload
def finemap(
    X: Data,
    y: Data = None,
    *,
    data: Data = None,
    covariates: Data = None,
    weights: Data = None,
    missing: Missing = None,
    family: str | None = None,
    max_effects: int = 10,
    level: float = 0.95,
    min_correlation: float = 0.5,
    tol: float = 1e-3,
    progress: bool = True,
) -> FineMappingFit: ...
@overload
def finemap(
    X: Data,
    y: Data = None,
    *,
    data: Data = None,
    covariates: Data = None,
    weights: Data = None,
    missing: Missing = None,
    family: str | None = None,
    ld: Data = None,
    n: int | None = None,
    check_ld: bool = True,
    max_effects: int = 10,
    level: float = 0.95,
    min_correlation: float = 0.5,
    tol: float = 1e-3,
    progress: bool = True,
) -> FineMapping: ...
@documented(GENOMICS)
def finemap(
    X: Data,
    y: Data = None,
    *,
    data: Data = None,
    covariates: Data = None,
    weights: Data = None,
    missing: Missing = None,
    family: str | None = None,
    ld: Data = None,
    n: int | None = None,
    check_ld: bool = True,
    max_effects: int = 10,
    level: float = 0.95,
    min_correlation: float = 0.5,
    tol: float = 1e-3,
    progress: bool = True,
) -> FineMapping:
    """Inclusion probabilities and credible sets, from the sum of single effects (SuSiE).

    β is a sum of `max_effects` vectors, each with one normal entry in an unknown column. Their
    variances, which may be 0, and σ² maximise the variational bound (Wang et al. 2020). The
    intercept and covariates are taken out of y and of each column, which is then standardised.

    Parameters
    ----------
    X : matrix, Genotypes, formula or frame
        The columns, tall or wide. With `ld`, the rows of a scan: id, beta, se, p, n and alleles.
    y : vector, optional
        The response. One with two values is fitted by the linear model.
    data : frame, optional
        The variables of a formula.
    covariates, weights, missing, family
        As in `lasso`. `family` only says how to read a trait that is coded 0, 1 and 2.
    ld : LD or matrix, optional
        From `lsq.ld`, matched to the rows by variant and allele. A bare matrix must count the
        scan's effect alleles, and have its order or be a frame labelled by ID.
    n : int, optional
        The scan's number of samples, in place of its column n.
    check_ld : bool
        Whether to refuse statistics that the correlations contradict.
    max_effects : int
        The most effects that the model can hold.
    level : float
        The probability that a credible set holds its effect.
    min_correlation : float
        A set is reported only if every pair of its members has at least this `|r|`.
    tol : float
        The fit ends when a sweep over the effects raises the bound by less.
    {progress}

    Returns
    -------
    FineMapping
        With an entry for each column or row of `X`. From data it is a `FineMappingFit`.

    Raises
    ------
    InputError
        If `ld` lacks the strongest variant or does not fit the statistics. It names the variants.

    Examples
    --------
    >>> import lsq, numpy as np
    >>> G = lsq.datasets.simulate_genotypes(500, 100)
    >>> y = G[:, 40].to_numpy()[:, 0] + np.random.default_rng(0).standard_normal(500)
    >>> [40 in members for members in finemap(G, y).credible_sets]
    [True]
    >>> np.allclose(finemap(lsq.scan(G, y), ld=lsq.ld(G)).pip, finemap(G, y).pip)
    True
    """
    if not 0 < real_number(tol, "tol") < np.inf:
        raise ValueError(f"tol must be positive and finite, not {tol}")
    options = _Options(
        whole_number(max_effects, "max_effects"),
        fraction(level, "level"),
        fraction(min_correlation, "min_correlation", closed=True),
        tol,
    )
    y = second_argument(X, y, data)
    if ld is not None:
        if any(given is not None for given in (y, covariates, weights, missing, family)):
            raise TypeError(
                "with ld= the first argument is a scan, so there is no y, weights, missing or "
                "family; covariates go to lsq.ld"
            )
        with Progress(progress):
            return _from_statistics(read_statistics(X, ld, n), options, flag(check_ld, "check_ld"))
    if y is None or n is not None:
        raise TypeError("finemap takes (X, y), or the rows of a scan with ld= and perhaps n=")
    checked = read_model(
        X, y, weights=weights, missing=missing, covariates=covariates, family=family
    )
    if not checked.intercept:
        raise ValueError("finemap always has an intercept, so the formula may not remove it")
    with Fitting(checked, progress):
        return _from_data(checked, options)


def _from_data(data: ModelData, options: _Options) -> FineMappingFit:
    projection, R = adjusted_correlations(data)
    y = data.target[:, None] - data.target[0]
    residuals = projection.exact_residuals(data.weighted(y))
    norm = row_norms(residuals.T)[0]
    if norm == 0:
        raise InputError("y is constant, or the covariates explain it exactly")
    r = R.cross(residuals / norm)[:, 0]
    n = len(y) - projection.rank + 1
    locus = options.solve(R, r, n)

    t = r * np.sqrt((n - 2) / np.maximum(1 - r**2, 1e-15))
    strength = np.full(data.n_columns, np.nan)
    strength[R.columns] = t_neg_log10_p(t, n - 2, t_p_value(t, n - 2))
    status = np.where(np.isnan(strength), "constant or collinear", "ok")
    variants = variants_of(data.schema).assign(status=status, neg_log10_p=strength)
    _log_left_out(variants)

    coef = np.zeros((data.n_columns, 1))
    coef[R.columns, 0] = locus.effects.coef() * norm / R.norms
    rest = data.weighted(y - data.X.times(coef, R.means))
    fixed = (projection.to_coefs @ projection.along(rest)).T
    predictor = LinearPredictor(
        coef.T, fixed[:, 0], R.means, fixed[:, 1:], projection.shift, data.target[0]
    )
    return FineMappingFit(locus, variants, R.columns, norm / R.norms, data, predictor)


def _from_statistics(given: LocusStatistics, options: _Options, check: bool) -> FineMapping:
    variants = given.variants
    used = given.used
    _log_left_out(variants)
    if check:
        _require_fit(given)
    try:
        locus = options.solve(StoredCorrelations(given.R), given.r, given.n_effective)
    except Overexplained as error:
        fault = (
            "with these correlations and this n, some variants explain more than all of the trait"
        )
        refuse(variants, np.unique(used[error.columns]), fault, _CURE)
    if check and len(found := panel_artefacts(locus.effects, locus.sets, given.n, given.n_panel)):
        refuse(
            variants,
            used[found],
            f"beside so strong an effect, the sampling error of correlations from {given.n_panel} "
            "samples could give the signals at these variants",
            "use the scan's own samples or a larger panel, or a smaller max_effects" + _OVERRIDE,
        )
    return FineMapping(locus, variants, used, given.units, given.n)


def _require_fit(given: LocusStatistics) -> None:
    z = given.r * np.sqrt(given.n_effective - 1)
    if fits_better_as_squares(given.R, z):
        raise InputError(f"ld seems to hold r², but it needs the signed r{_OVERRIDE}")
    found = misfits(given.R, z, min(given.n, given.n_panel))
    if found is None:
        raise InputError(
            "ld is far from positive semi-definite, so no data have these correlations; "
            "compute all of them from the same samples, as lsq.ld does"
        )
    if len(found):
        refuse(given.variants, given.used[found], _MISFIT, _CURE + _OVERRIDE)


def _log_left_out(variants: Data) -> None:
    for reason, count in variants["status"].value_counts().drop("ok").items():
        logger.info("fine-mapping leaves out %d of %d variants: %s", count, len(variants), reason)
