"""Every public function and result is documented, and the examples in the docstrings run."""

import doctest
import inspect
import re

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


def section(documented_object, title):
    """The entries of a NumPy-style section, as a description for each name."""
    text = inspect.getdoc(documented_object) or ""
    found = re.search(rf"^{title}\n-+\n(.*?)(?=^\w+\n-+\n|\Z)", text, re.DOTALL | re.MULTILINE)
    entries = re.findall(r"^(\S.*)((?:\n .*)*)", found[1] if found else "", re.MULTILINE)
    return {
        name: description.strip()
        for head, description in entries
        for name in head.split(" : ")[0].split(", ")
    }


def parameter_names(function):
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    parameters = inspect.signature(function).parameters.values()
    return {stars.get(p.kind, "") + p.name for p in parameters} - {"self", "cls"}


def methods(kind):
    """The public methods that lsq itself defines."""
    members = (getattr(kind, name) for name in dir(kind) if name[0] != "_")
    return [m for m in members if inspect.isroutine(m) and is_own(m)]


def is_own(member):
    return callable(member) and (getattr(member, "__module__", None) or "").startswith("lsq.")


def qualified_name(value):
    return value.__qualname__


PUBLIC = [
    getattr(module, name)
    for module in (lsq, lsq.datasets, lsq.plot, lsq.sklearn)
    for name in module.__all__
    if callable(getattr(module, name))
]
CLASSES = [value for value in PUBLIC if isinstance(value, type)]
FUNCTIONS = [value for value in PUBLIC if value not in CLASSES]
METHODS = list(dict.fromkeys(method for kind in CLASSES for method in methods(kind)))


@pytest.mark.parametrize("value", PUBLIC, ids=qualified_name)
def test_the_example_runs(value):
    namespace = {value.__name__: value}
    test = doctest.DocTestParser().get_doctest(value.__doc__, namespace, value.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted > failed == 0
    assert section(value, "Examples")


@pytest.mark.parametrize("function", FUNCTIONS + METHODS, ids=qualified_name)
def test_every_parameter_is_described_and_no_other(function):
    described = section(function, "Parameters")
    assert set(described) == parameter_names(function)
    assert all(described.values())


@pytest.mark.parametrize("function", FUNCTIONS, ids=qualified_name)
def test_a_function_says_what_it_returns(function):
    returns_nothing = inspect.signature(function).return_annotation in (None, "None")
    assert returns_nothing or section(function, "Returns")


@pytest.mark.parametrize("kind", [*filter(is_result_class, CLASSES)], ids=qualified_name)
def test_every_stored_attribute_of_a_result_is_described(kind):
    stored = {
        name
        for base in kind.__mro__
        for name in inspect.get_annotations(base)
        if name[0] != "_" and not hasattr(getattr(kind, name, None), "__get__")
    }
    assert stored <= set(section(kind, "Attributes"))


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
