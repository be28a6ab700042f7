"""The parameters that several docstrings of this package share."""

from lsq.runtime.docstrings import MODEL

GENOMICS = f"""{MODEL}
covariates : matrix or table, optional
    A row per sample. An intercept is always added.
founders_only : bool
    Take allele frequencies from the samples that name no parent, as plink2 does. With hardly any
    of those, everyone is used.
autosomes_only : bool
    Leave out the variants on X, Y and MT.
prefix : path
    The name of the files, without their suffixes.
"""
