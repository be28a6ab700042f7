"""`lmm`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import overload

import numpy as np

from lsq import _core
from lsq._types import Data, Missing
from lsq.inputs.checks import flag, second_argument
from lsq.inputs.components import Component, read_components
from lsq.inputs.families import read_family, read_plink_coding
from lsq.inputs.formula.model_frame import FormulaSchema
from lsq.inputs.formula.read import FormulaReader
from lsq.inputs.frames import row_labels
from lsq.inputs.grouping import has_random_terms, learn_terms, take_random_terms
from lsq.inputs.in_memory import drops_missing
from lsq.inputs.kinship_matrix import Eigenbasis, join_kinship
from lsq.inputs.model_data import Fitting, ModelData
from lsq.inputs.read import read_model
from lsq.inputs.rows import Rows
from lsq.linalg.dense import product
from lsq.models.least_squares import solve
from lsq.results.linear.fit import OLSFit
from lsq.results.mixed.components_fit import ComponentsFit
from lsq.results.mixed.estimated import EstimatedFit
from lsq.results.mixed.fixed_part import FixedPart
from lsq.results.mixed.grouped_fit import GroupedFit
from lsq.results.mixed.kinship_fit import KinshipFit
from lsq.runtime.docstrings import MODEL, documented
from lsq.runtime.errors import InputError
from lsq.runtime.log import logger
from lsq.solvers.mixed import grouped
from lsq.solvers.mixed.components import ComponentsModel
from lsq.solvers.mixed.kinship import KinshipModel


@overload
def lmm(
    X: Data,
    y: Data = None,
    *,
    data: Data = None,
    kinship: None = None,
    family: str | None = None,
    reml: bool = True,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    progress: bool = True,
) -> GroupedFit: ...


@overload
def lmm(
    X: Data,
    y: Data = None,
    *,
    data: Data = None,
    kinship: Mapping[str, Data],
    family: str | None = None,
    reml: bool = True,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    progress: bool = True,
) -> ComponentsFit: ...


@overload
def lmm(
    X: str,
    y: Data = None,
    *,
    data: Data = None,
    kinship: Data,
    family: str | None = None,
    reml: bool = True,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    progress: bool = True,
) -> KinshipFit | ComponentsFit: ...


@overload
def lmm(
    X: Data,
    y: Data = None,
    *,
    data: Data = None,
    kinship: Data,
    family: str | None = None,
    reml: bool = True,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    progress: bool = True,
) -> KinshipFit: ...


@documented(MODEL)
def lmm(
    X: Data,
    y: Data = None,
    *,
    data: Data = None,
    kinship: Data = None,
    family: str | None = None,
    reml: bool = True,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    progress: bool = True,
) -> EstimatedFit:
    """A linear mixed model y = Xβ + Zb + ε, with its variances estimated by REML or ML.

    The random effects are terms of a formula in lme4's syntax, such as `(1 | g)`, `(x | g)`, `(x ||
    g)` and `(1 | a/b)`, or they have the covariance that a `kinship` gives.

    Parameters
    ----------
    X : str, matrix, frame or None
        A formula. With a `kinship` it may instead be the columns of the fixed effects, or None.
    {y, data}
    kinship : matrix, frame or dict, optional
        A matrix K with Cov(Zb) = v K. It is joined to the rows by sample ID if both are labelled,
        and otherwise by position. Individuals without y are left out of the fit and still get a
        BLUP. A dict of named matrices gives each its own variance, also beside terms of the formula
        and with repeated records.
    family : {"gaussian"}, optional
        Needed only with a `kinship`, for a trait with exactly the values 0, 1 and 2. It says that
        the trait is a quantity, and not PLINK's coding of unknown status, controls and cases.
    reml : bool
        Maximise the restricted likelihood, or with False the likelihood.
    {intercept, weights}
    missing : {"raise", "drop"}, optional
        What becomes of a row with a missing value. By default it is dropped.
    {progress}

    Returns
    -------
    GroupedFit, KinshipFit or ComponentsFit
        The first without `kinship`, the second for one matrix, and the third for a dict. One matrix
        beside terms such as `(1 | g)` counts as the dict `{"kinship": K}`.

    Raises
    ------
    TypeError
        If there is neither a formula nor a `kinship`.
    InputError
        If a variance cannot be told from the others, the fixed effects fit y exactly, or a kinship
        is far from positive semi-definite.

    Examples
    --------
    >>> import lsq
    >>> fit = lsq.lmm("Reaction ~ Days + (Days | Subject)", lsq.datasets.sleepstudy())
    >>> fit.se.round(3), fit.df.round(1)
    (array([6.825, 1.546]), array([17., 17.]))
    """
    y = second_argument(X, y, data)
    reml = flag(reml, "reml")
    family = read_family(family)
    if kinship is None:
        if not isinstance(X, str):
            raise TypeError("lmm takes a formula such as 'y ~ x + (1 | g)', or kinship=")
        reader = FormulaReader(X, y, drops_missing(missing, True))
        return _fit_grouped(reader, flag(intercept, "intercept"), weights, reml, progress)

    if isinstance(kinship, Mapping) or (isinstance(X, str) and has_random_terms(X)):
        named = kinship if isinstance(kinship, Mapping) else {"kinship": kinship}
        declared = []
        if isinstance(X, str):
            reader = FormulaReader(X, y, drops_missing(missing, True))
            declared = take_random_terms(reader) if has_random_terms(X) else []
            checked = reader.read(flag(intercept, "intercept"), weights)
        else:
            X = np.empty((len(y), 0)) if X is None else X
            options = {"weights": weights, "missing": missing or "drop", "family": family}
            checked = read_model(X, y, intercept=intercept, **options)
        read_plink_coding(checked.y, family, checked.response_names[0])
        with Fitting(checked, progress):
            return _fit_components(checked, read_components(named, declared, checked), reml)

    X = np.empty((len(y), 0)) if X is None else X
    samples = None if row_labels(y) is None else Rows.of_samples(y, "y")
    if samples is not None and row_labels(kinship) is not None and not isinstance(X, str):
        X = samples.conform(X, "X")
        weights = samples.conform(weights, "weights")
    missing = missing or "drop"
    checked = read_model(X, y, intercept=intercept, weights=weights, missing=missing, family=family)
    if samples is None or not samples.labels.equals(checked.rows.labels):
        samples = checked.rows
    with Fitting(checked, progress):
        return _fit_kinship(checked, kinship, samples, family, reml)


def fit_fixed_part(data: ModelData, with_leverage: bool = False) -> FixedPart:
    # No method of a mixed fit reads other columns, and a pickle should not hold their labels.
    used = (
        data.schema.predictor_values(data.variables)
        if isinstance(data.schema, FormulaSchema)
        else {}
    )
    data = replace(data, table=None, variables=used)
    return FixedPart(data, OLSFit(data, solve(data, with_leverage)))


def _require_residual_variation(fixed: FixedPart) -> None:
    if not fixed.fit._sigma > 0:
        raise InputError("the fixed effects fit y exactly, so there are no variances to estimate")


def _fit_grouped(
    reader: FormulaReader, intercept: bool, weights: Data, reml: bool, progress: bool
) -> GroupedFit:
    declared = take_random_terms(reader)
    data = reader.read(intercept, weights)
    with Fitting(data, progress):
        learned = learn_terms(declared, data)
        terms = [term for term, _, _ in learned]
        z = [
            grouped.Term(codes, term.grouping.n_levels, columns) for term, codes, columns in learned
        ]
        fixed = fit_fixed_part(data)
        _require_residual_variation(fixed)
        try:
            estimate = grouped.estimate(z, fixed.matrix(), reml)
        except grouped.ConfoundedError as error:
            raise _explain([term.describe() for term in terms], error.terms) from None
        return GroupedFit(fixed, estimate, reml, terms, z)


def _explain(terms: list[str], confounded: list[int]) -> InputError:
    first, *others = ([*terms, "the residuals"][k] for k in confounded)
    if others:
        reason = f"its effects cannot be told from {' and '.join(others)}"
    else:
        reason = "the fixed effects explain its groups, or its columns vary too little in them"
    return InputError(
        f"the variance of {first} cannot be estimated: {reason}; simplify the term or leave it out"
    )


def _fit_components(data: ModelData, components: list[Component], reml: bool) -> ComponentsFit:
    if not components:
        raise ValueError("kinship is empty; give at least one matrix")
    # The matrices, and V with its factor, inverse and projection.
    _core.require_memory(8.0 * (len(components) + 6) * data.rows.n_kept**2)
    fixed = fit_fixed_part(data)
    _require_residual_variation(fixed)
    matrices = [data.weighted(data.weighted(c.among_rows()).T) for c in components]
    units = np.array([matrix.diagonal().mean() for matrix in matrices])
    for matrix, unit in zip(matrices, units, strict=True):
        matrix /= unit
    model = ComponentsModel(matrices, fixed.matrix())
    try:
        estimate = model.estimate(reml)
    except grouped.ConfoundedError as error:
        raise _explain([repr(c.name) for c in components], error.terms) from None
    return ComponentsFit(fixed, estimate, reml, components, model, units)


def _fit_kinship(
    data: ModelData, given: Data, samples: Rows, family: str | None, reml: bool
) -> KinshipFit:
    kinship, positions = join_kinship(given, samples)
    positions = positions[data.rows.positions()]
    if absent := int((positions < 0).sum()):
        if not data.drops_missing:
            place = data.rows.describe(int(data.rows.positions()[np.argmin(positions)]))
            raise InputError(f'kinship lacks {place}; pass missing="drop" to leave it out')
        logger.info("left out %d samples that kinship lacks", absent)
        data = data.take_rows(np.flatnonzero(positions >= 0))
        data.rows.n_dropped += absent
        positions = positions[positions >= 0]
    read_plink_coding(data.y, family, data.response_names[0])
    fixed = fit_fixed_part(data, with_leverage=True)  # by which a changed X is noticed
    _require_residual_variation(fixed)
    basis = Eigenbasis.of(data.weighted(data.weighted(kinship.among(positions)).T))
    model = KinshipModel(basis.values, product(basis.vectors.T, fixed.matrix()))
    return KinshipFit(fixed, model.estimate(reml), reml, kinship, positions, basis, model)
