"""Reading PLINK 1 filesets."""

from __future__ import annotations

from collections.abc import Sequence

from lsq.genomics.formats.bed import Prefix, read_bed
from lsq.genomics.genotypes import Genotypes
from lsq.genomics.reading import combined, listed


def read_plink(prefix: Prefix | Sequence[Prefix]) -> Genotypes:
    """Map a .bed/.bim/.fam fileset, or several with the same samples.

    The calls stay in the file. They count the allele in column 5 of the .bim file.

    Parameters
    ----------
    prefix : path, or list of paths
        The name of the files, without their suffixes. The variants of a list follow one another.

    Returns
    -------
    Genotypes

    Raises
    ------
    InputError
        If a file is damaged or cut short, or the filesets list different samples.

    Examples
    --------
    >>> import lsq, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lsq.datasets.simulate_genotypes(10, 50).to_plink(f"{folder}/cohort")
    ...     read_plink(f"{folder}/cohort").shape
    (10, 50)
    """
    return combined(map(read_bed, listed(prefix, "read_plink")))
