"""Draws docs/speed.png from the rows of docs/benchmarks.md whose job is in bold."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"
ROW = re.compile(r"^\| \*\*(.+?)\*\* \|[^|]*\| ([A-Za-z][\w.-]*)[^|]*\| ([\d.]+)", re.MULTILINE)


def main():
    rows = ROW.findall((DOCS / "benchmarks.md").read_text("utf-8"))
    figure = Figure(figsize=(8, 0.3 * len(rows) + 0.8), layout="constrained")
    axes = figure.subplots()
    jobs, ratios = [row[0].replace("`", "") for row in rows], [float(row[2]) for row in rows]
    bars = axes.barh(jobs, [ratio - 1 for ratio in ratios], left=1, color="#2a6f97")
    axes.bar_label(bars, [f"{ratio}× {peer}" for _, peer, ratio in rows], padding=4)
    axes.set(xscale="log", xlim=(1, 4 * max(ratios)), xlabel="The peer's time over lsq's")
    axes.set_xticks([1, 3, 10, 30, 100], ["1", "3", "10", "30", "100"])
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.png", dpi=100)


if __name__ == "__main__":
    main()
