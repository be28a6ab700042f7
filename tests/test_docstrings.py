"""Every public function and result is documented, and the examples in the docstrings run."""

import doctest

import numpy as np
import pytest

import lsq
from lsq.results.base import Frozen
from lsq.runtime.docstrings import documented


def test_shared_entries_are_put_in_and_a_later_table_overrules():
    @documented("a : int\n    First.\nb : int\n    Old.\n", "b : str\n    New,\n    and long.\n")
    def function(a, b):
        """{a, b}"""

    assert function.__doc__ == "a : int\n    First.\nb : str\n    New,\n    and long."


def test_a_stripped_docstring_is_left_alone():
    assert documented("")(lambda: None).__doc__ is None


def is_result_class(value):
    is_class = isinstance(value, type) and issubclass(value, Frozen | tuple)
    return is_class and value is not lsq.Genotypes


def public_functions():
    for module in (lsq, lsq.datasets, lsq.plot, lsq.sklearn):
        values = (getattr(module, name) for name in module.__all__)
        yield from (value for value in values if callable(value) and not is_result_class(value))


@pytest.mark.parametrize(
    "function", list(public_functions()), ids=lambda function: function.__name__
)
def test_docstring(function):
    namespace = {function.__name__: function}
    test = doctest.DocTestParser().get_doctest(
        function.__doc__, namespace, function.__name__, None, 0
    )
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted > failed == 0


def results():
    G, sleep = lsq.datasets.simulate_genotypes(60, 50), lsq.datasets.sleepstudy()
    X, y, line = G[:, :5].to_numpy(), np.sin(np.arange(60)), ("Reaction ~ Days", sleep)
    cv = lsq.lasso_cv(X, y)
    yield from (G, lsq.pca(G, 2), lsq.Accumulator(), cv, cv.fit, cv.path, lsq.ols(*line))
    yield from (lsq.ols_many(*line), lsq.ridge(*line, 1), lsq.ridge_path(*line), lsq.bayes(*line))
    yield from (lsq.spline(*line), lsq.gam("Reaction ~ s(Days)", sleep), lsq.blup(X, y, Z=X, G=1))
    yield lsq.lmm("Reaction ~ (1 | Subject)", sleep)
    yield lsq.lmm(X, y, kinship=lsq.kinship(G))
    yield lsq.stability_selection(X, y, q=2, n_pairs=2)


def test_the_class_of_every_result_is_exported_and_shows_its_summary():
    for result in results():
        assert getattr(lsq, type(result).__name__) is type(result)
        if hasattr(result, "n_dropped"):
            assert result._repr_html_() == result.summary()._repr_html_()


def test_every_public_member_of_a_result_has_a_docstring():
    undocumented = [
        f"{kind.__name__}.{name}"
        for kind in map(type, results())
        for name in dir(kind)
        if name[0] != "_"
        and hasattr(getattr(kind, name), "__get__")
        and not any(
            getattr(vars(base).get(name), "__doc__", None)
            for base in kind.__mro__
            if name in vars(base)
        )
    ]
    assert undocumented == []
