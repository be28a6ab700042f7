"""`lmm`."""

from __future__ import annotations

from collections import Counter

import numpy as np

from lsq._types import Data, Missing
from lsq.inputs.checks import flag
from lsq.inputs.formula import syntax
from lsq.inputs.formula.read import FormulaReader
from lsq.inputs.frames import is_frame, row_labels
from lsq.inputs.grouping import Grouping, RandomTerm, declare
from lsq.inputs.in_memory import drops_missing
from lsq.inputs.kinship_matrix import read_kinship
from lsq.inputs.model_data import Fitting
from lsq.inputs.read import read_model
from lsq.inputs.rows import Rows
from lsq.inputs.samples import sample_positions
from lsq.results.mixed.estimated import EstimatedFit
from lsq.results.mixed.grouped_fit import GroupedFit
from lsq.results.mixed.kinship_fit import KinshipFit


def lmm(
    X: Data,
    y: Data,
    *,
    kinship: Data = None,
    reml: bool = True,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    progress: bool = True,
) -> EstimatedFit:
    """A linear mixed model y = Xβ + Zb + ε, with its variances estimated by REML or ML.

    Takes a formula in lme4's syntax and its data: `(1 | g)`, `(x | g)`, `(x || g)`, `(1 | a/b)`. Or
    takes `kinship=`, a matrix K with Cov(Zb) = v_g K; X may then be None, and rows without y are
    left out of the fit and still get a BLUP.

    >>> import lsq
    >>> fit = lsq.lmm("Reaction ~ Days + (Days | Subject)", lsq.datasets.sleepstudy())
    >>> fit.se.round(3), fit.df.round(1)
    (array([6.825, 1.546]), array([17., 17.]))
    """
    reml, intercept = flag(reml, "reml"), flag(intercept, "intercept")
    if kinship is not None:
        X = np.empty((len(y), 0)) if X is None else X
        missing = missing or "drop"
        related = read_kinship(kinship)
        if related.labels is not None and row_labels(y) is not None and not isinstance(X, str):
            X, y, weights = _on_related_samples(kinship, X, y, weights)
        data = read_model(X, y, intercept=intercept, weights=weights, missing=missing)
        if data.rows.labels is not None and related.labels is not None:
            rows = sample_positions(related.labels, data.rows.index(), "the data", "kinship")
        elif len(related.matrix) == data.rows.count:
            rows = data.rows.positions()
        else:
            raise ValueError(
                f"kinship has {len(related.matrix)} rows, but the data have {data.rows.count}"
            )
        with Fitting(data, progress):
            return KinshipFit(data, related, rows, reml)

    if not isinstance(X, str):
        raise TypeError("lmm takes a formula such as 'y ~ x + (1 | g)', or kinship=")
    reader = FormulaReader(X, y, drops_missing(missing, True))
    declared = [
        d
        for pieces in reader.take_terms(syntax.grouping_term)
        for d in declare(reader.table, pieces)
    ]
    if not declared:
        raise ValueError("the formula has no random-effects term such as (1 | g); use lsq.ols")
    data = reader.read(intercept, weights)
    with Fitting(data, progress):
        names = {d.factors: d.group for d in declared}
        groupings = {
            factors: Grouping(name, factors, data.variables) for factors, name in names.items()
        }
        terms = [RandomTerm.learn(d, groupings[d.factors], data) for d in declared]
        effects = Counter((name, term.grouping.name) for term in terms for name in term.names())
        (effect, group), count = effects.most_common(1)[0]
        if count > 1:
            raise ValueError(
                f"{group} has the random effect {effect} twice; write (0 + x | g) for a slope alone"
            )
        return GroupedFit(data, terms, reml)


def _on_related_samples(kinship: Data, X: Data, y: Data, weights: Data) -> tuple[Data, Data, Data]:
    """Labelled inputs on y's samples, with y missing where the kinship matrix lacks the sample."""
    rows = Rows.of_samples(y, "y")
    unknown = rows.locate(kinship, "kinship") < 0
    y = y.mask(unknown[:, None] if is_frame(y) else unknown)
    return rows.conform(X, "X"), y, rows.conform(weights, "weights")
