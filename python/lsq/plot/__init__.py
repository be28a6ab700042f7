"""Plots. They need Matplotlib, return its objects, and stay quick at a million rows."""

from lsq.plot.association import manhattan, qq
from lsq.plot.pairs_plot import pairs

__all__ = ["manhattan", "pairs", "qq"]
