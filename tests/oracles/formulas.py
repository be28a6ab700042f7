"""Generates formulas and data, and stores R's model matrices for them: `python formulas.py`.

A matrix is stored as two weighted sums of each column, which any wrong entry changes.
"""

import json
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

COUNT, ROWS = 300, 150


def make_data(random):
    columns = {name: random.normal(1, 1, ROWS).round(2) for name in ("y", "x", "z", "u.v")}
    columns["w"] = random.uniform(0.5, 4, ROWS).round(2)
    columns["k"] = random.integers(1, 5, ROWS)
    columns |= {name: random.random(ROWS) < 0.5 for name in "ab"}
    columns |= {"f": random.choice(list("pqr"), ROWS), "g": random.choice(list("st"), ROWS)}
    data = pd.DataFrame(columns).astype(object)
    for name in "yzbg":
        data.loc[random.choice(ROWS, 10, replace=False), name] = None
    return data.to_dict("list")


# Each capital letter in angle brackets is replaced by one of its own choices. Expressions have
# few brackets, so that precedence decides what they mean.
GRAMMAR = {
    "N": [
        "<N> + <N>", "<N> - <N>", "<N> * <N>", "<N> / w", "-<N>", "<n>^2", "-<n>^2", "2^-<n>",
        "w^2^0.5", "(<N>)", "(<L>) + (<L>)", "(<L>) * <n>", "a + b", "a - b", "abs(<N>)",
        "log(w, 2)", "log(w, base = 10)", "sqrt(w)", "exp(-w)", "floor(<n>)", "x - mean(x)",
        "<n> / sd(w)", "max(k) - <n>", "z - median(z, na.rm = TRUE)", "ifelse(<L>, <N>, <N>)",
    ],
    "n": ["x", "z", "w", "k", "u.v"],
    "L": [
        "<L> & <L>", "<L> | <L>", "<L> & <L> | <L>", "(<L>)", "!<L>", "<N> > 1.2345",
        "<n> <= <n> + 0.005", "(<L>) == a", "k & <L>", "<l>", "<l>",
    ],
    "l": ["a", "b", "z > 1", "x < 0.5", "k == 2", "f == 'q'", "g != 's'", "k == '3'"],
    "V": [
        "<n>", "<n>", "f", "g", "a", "b", "I(<N>)", "I(<N>)", "I(<N>)", "I(<L>)", "I(<L>)",
        "factor(k)", "C(f, contr.sum)", "C(factor(k), contr.helmert)", "C(f, contr.poly)",
        "poly(x, 2)", "poly(w, 3, raw = TRUE)", "bs(z, df = 5)", "bs(w, degree = 2, knots = 2)",
        "scale(z)", "scale(x, scale = FALSE)", "log(w)", "factor(ifelse(<L>, 'on', 'off'))",
    ],
    "T": [
        "<V>", "<V>", "<V>", "<V>:<V>", "<V> * <V>", "<V> / <V>", "(<V> + <V>):<V>",
        "(<V> + <V> + <V>)^2", "<V> %in% <V>", "(<V> + <V>) / <V>", "x * f * a - x:f:a",
    ],
    "F": [
        "<T>", "<T> + <T>", "<T> + <T>", "0 + <T>", "<T> + <T> - 1", "-1 + <T> + 1",
        "<T> + offset(<N>)", "<T> - offset(z)",
    ],
    "Y": ["y", "y", "y", "log(w) - y", "I(y > 1)", "y^2"],
}  # fmt: skip

VOCABULARY = [
    "ns(x)", "ns(z, 4):a", "ns(w, knots = c(3, 1.5))", "0 + ns(x, 3, intercept = TRUE)",
    "ns(x, df = 4, Boundary.knots = c(0, 2))", "bs(w, knots = 1:3)", "cut(x, 3)", "cut(k, 3)",
    "cut(z, c(-Inf, 0, 1, Inf))", "cut(k, c(1, 2, 4))", "cut(k, 1:4, include.lowest = T)",
    "cut(k, c(1, 3, 4), right = FALSE, include.lowest = TRUE)", "cut(z, 4, labels = FALSE)",
    "cut(w, c(0, 2, 5), c('low', 'high'))", "as.factor(k) * x", "factor(k, levels = 4:1)",
    "relevel(f, ref = 'r')", "relevel(factor(k), '3')", "relevel(as.factor(k + 5), 2)",
    "interaction(f, g)", "interaction(k, b, drop = TRUE)", "ordered(k)", "x:ordered(f)",
    "ordered(f, levels = c('r', 'p', 'q'))", "I(ordered(f, c('r', 'p', 'q')) > 'r')",
    "ifelse(is.na(z), 0, z) + is.na(z)", "ifelse(z > 1, 'high', 'low')", "ifelse(b, x, NA)",
    "ifelse(a, b, x > 1)", "pmin(x, z, 1.5)", "pmax(z - 1, 0, na.rm = TRUE)", "is.na(g)",
    "I(!is.na(b) & a)", "I(x * !b + 1)", "sin(2 * pi * w) + cos(pi * k)", "I(g %in% c('s'))",
    "I(!f %in% c('p', 'r'))", "I(k %in% 2:3 + b)", "I(k %in% c('1', '4'))", "I(z %in% c(NA, 1))",
    "I(3 * k %% 2)", "I(-k %% 3)", "I(k^2 %/% 3)", "factor(k %% 2 == 0)", "poly(x, w)",
    "bs(pmin(w, 2), df = 7)", "bs(pmax(x, 1), df = 6)", "ns(pmin(pmax(x, 0.6), 1.4), 5)",
    "poly(x, w, degree = 3)", "poly(x, w, k, degree = 2, raw = TRUE)",
]  # fmt: skip


def generate(template, random, depth=0):
    def choose(match):
        letter = match[1].lower() if depth > 5 and match[1] in "NL" else match[1]
        return generate(str(random.choice(GRAMMAR[letter])), random, depth + 1)

    return re.sub(r"<(\w)>", choose, template)


R_SCRIPT = """
library(splines)
given <- jsonlite::fromJSON(commandArgs(TRUE)[1])
data <- as.data.frame(given$data, stringsAsFactors = TRUE)
describe <- function(formula) tryCatch({
  frame <- model.frame(as.formula(formula), data, drop.unused.levels = TRUE)
  X <- model.matrix(attr(frame, "terms"), frame)
  rows <- as.integer(rownames(frame))
  offset <- if (is.null(model.offset(frame))) 0 else model.offset(frame)
  columns <- cbind(X, as.numeric(model.response(frame)) - offset)
  sums <- crossprod(columns, cbind(sin(rows), sqrt(rows)))
  list(formula = formula, rows = length(rows), sums = sums)
}, error = function(e) NULL)
answers <- Filter(Negate(is.null), lapply(given$formulas, describe))
cat(jsonlite::toJSON(answers, digits = I(11), auto_unbox = TRUE))
"""

if __name__ == "__main__":
    random = np.random.default_rng(0)
    data = make_data(random)
    formulas = [f"y ~ {terms}" for terms in VOCABULARY]
    formulas += [generate("<Y> ~ <F>", random) for _ in range(2 * COUNT)]
    with tempfile.TemporaryDirectory() as folder:
        given, script = Path(folder, "given.json"), Path(folder, "describe.R")
        given.write_text(json.dumps({"data": data, "formulas": list(dict.fromkeys(formulas))}))
        script.write_text(R_SCRIPT)
        answers = json.loads(subprocess.check_output(["Rscript", script, given]))
    vocabulary, cases = answers[: len(VOCABULARY)], answers[len(VOCABULARY) :]
    assert vocabulary[-1]["formula"].endswith(VOCABULARY[-1]), "R refused a listed formula"
    stored = {"data": data, "vocabulary": vocabulary, "cases": cases[:COUNT]}
    Path(__file__).with_suffix(".json").write_text(json.dumps(stored, separators=(",", ":")) + "\n")
