"""One data set in each of the forms that users pass it in."""

import subprocess
import tempfile
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from bed_reader import open_bed
from formulaic import model_matrix
from scipy import sparse, stats

import lsq


def named(X):
    return pd.DataFrame(X, columns=[f"v{j}" for j in range(X.shape[1])])


def polars(frame):
    return pl.DataFrame({name: column.to_numpy() for name, column in frame.items()})


CONVERSIONS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "float32": lambda X: X.astype(np.float32),
    "int64": lambda X: X.astype(np.int64),
    "pandas": named,
    "Polars": lambda X: pl.DataFrame(X, schema=list(named(X[:0]))),
    "sparse": sparse.csc_array,
    "sparse rows": sparse.csr_array,
}

# For each format: its file, and the options with which plink2 writes it and reads it.
FORMATS = {
    "Genotypes": ("g.bed", None, "--bfile g"),
    "pgen": ("g.pgen", "--make-pgen psam-cols=sex", "--pfile g"),
    "BGEN": (
        "g.bgen",
        "--export bgen-1.2 bits=8 ref-first id-paste=iid",
        "--bgen g.bgen ref-first",
    ),
    "VCF": ("g.vcf.gz", "--export vcf bgz id-paste=iid", "--vcf g.vcf.gz"),
}


class Given:
    """lsq takes `inputs`. A peer takes `matrix()` or `array()`, and so pays for reading them."""

    def __init__(self, n, p, way):
        self.n, self.p, self.way, self.random = n, p, way, np.random.default_rng(0)
        if way in FORMATS:
            self._folder = tempfile.TemporaryDirectory()
            self.folder = Path(self._folder.name)
            self.bed = self.folder / "g.bed"
            lsq.datasets.simulate_genotypes(n, p).to_plink(self.bed)
            name, writing, self.plink2_input = FORMATS[way]
            if writing:
                command = f"plink2 --bfile g {writing} --out g".split()
                subprocess.run(command, cwd=self.folder, capture_output=True, check=True)
            self.path = self.folder / name
            self.X = lsq.read_genotypes(self.path)
            signal = self.X[:, :: p // 5].to_numpy()
        else:
            values = self.random.integers(-9, 10, (n, p), np.int8) * 1.0
            if "sparse" in way:
                values *= self.random.random((n, p)) < 0.1
            self.X, signal = CONVERSIONS.get(way, named)(values), values[:, :5]
        self.y = signal.sum(axis=1) / signal.std() + self.random.standard_normal(n)
        self.inputs, self.new = (self.X, self.y), self.X
        if "formula" in way:
            self.terms = " + ".join(self.X.columns)
            self.new = self.table if way == "formula" else polars(self.table)
            self.inputs = f"y ~ {self.terms}", self.new

    @cached_property
    def cases(self):
        return (self.y > np.quantile(self.y, 0.7)).astype(float)

    @cached_property
    def counts(self):
        return self.random.poisson(np.exp(stats.zscore(self.y) / 2)).astype(float)

    def inputs_for(self, response):
        """`inputs`, with the cases or the counts in place of y."""
        values = getattr(self, response)
        if "formula" not in self.way:
            return self.X, values
        table = self.table.assign(y=values)
        return self.inputs[0], table if self.way == "formula" else polars(table)

    @cached_property
    def groups(self):
        return np.arange(self.n) % max(self.n // 100, 9)

    @cached_property
    def table(self):
        """X and y, with a grouping g and two variables to smooth over."""
        z, w = self.random.random((2, self.n))
        self.y += np.sin(self.groups) + np.sin(6 * z) + np.cos(4 * w)
        return self.X.assign(y=self.y, g=self.groups, z=z, w=w)

    def frame(self):
        return self.table if self.way == "formula" else self.new.to_pandas()

    def matrix(self):
        if "formula" in self.way:
            return np.asarray(model_matrix(f"0 + {self.terms}", self.new, output="numpy"))
        return open_bed(self.bed).read(dtype="float64") if self.way == "Genotypes" else self.X

    def array(self):
        X = self.matrix()
        return X.toarray() if sparse.issparse(X) else np.asarray(X, float)

    def with_ones(self):
        return np.column_stack([np.ones(self.n), self.array()])

    def standardized(self, dense=False):
        """A sparse X stays sparse, and is left for the peer to centre."""
        if "sparse" in self.way and not dense:
            sd = np.sqrt(self.X.power(2).mean(axis=0) - self.X.mean(axis=0) ** 2)
            return self.X @ sparse.diags_array(1 / np.where(sd > 0, sd, 1))
        X = self.array()
        X = X - X.mean(axis=0)
        sd = np.sqrt(np.einsum("ij,ij->j", X, X) / self.n)
        X /= np.where(sd > 0, sd, 1)
        return X
