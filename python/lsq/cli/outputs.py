"""Tables and figures as files."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from lsq.genomics.genotypes import Genotypes
from lsq.inputs.spreadsheets import escaped
from lsq.inputs.text_tables import is_gzipped
from lsq.runtime.files import drafts_of
from lsq.runtime.log import logger

if TYPE_CHECKING:
    from matplotlib.figure import Figure, SubFigure

_FIGURE_TYPES = ".png", ".pdf", ".svg"
_DOTS_PER_INCH = 200


@contextmanager
def drafts(*targets: Path | None) -> Iterator[list[Any]]:
    """A path to write for each target that is not None. They arrive only if the block succeeds.

    Enter it before the work, so that a folder that is not there costs no time.
    """
    with ExitStack() as stack:
        yield [path and stack.enter_context(drafts_of([path]))[0] for path in targets]
    logger.info("wrote %s", ", ".join(str(path) for path in targets if path))


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Separated by tabs, with NA for a missing value and every digit of each number."""
    names = [name for name, kind in table.dtypes.items() if kind.kind == "O"]
    table = table.assign(**{str(name): escaped(table[name]) for name in names})
    table.columns = pd.Index(escaped(pd.Series(table.columns)))
    gzip: Any = {"method": "gzip", "compresslevel": 4, "mtime": 0} if is_gzipped(path) else None
    table.to_csv(path, sep="\t", na_rep="NA", index=False, lineterminator="\n", compression=gzip)


def with_ids(G: Genotypes, values: pd.DataFrame | pd.Series[Any] | None = None) -> pd.DataFrame:
    """The columns FID and IID, and then `values`, which are in the order of the samples."""
    parts = [G.samples[["fid", "iid"]].rename(columns=str.upper), pd.DataFrame(values)]
    return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)


def prepare_figure(path: Path | None) -> None:
    """Refuses before the work what could not be drawn after it."""
    if path is not None:
        if path.suffix.lower() not in _FIGURE_TYPES:
            raise ValueError(f"the name of the figure {path} must end in .png, .pdf or .svg")
        import lsq.report.figures.canvas  # noqa: F401  (says how to install Matplotlib)


def write_figure(figure: Figure | SubFigure, path: Path) -> None:
    import matplotlib.pyplot as plt

    figure.figure.savefig(path, dpi=_DOTS_PER_INCH)
    plt.close(figure.figure)


def require_folder(path: Path) -> None:
    """For an output that the library writes whole or not at all, and only after the work."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {path.parent} to write {path.name} in")
