"""The labels of the Manhattan plot, and the plot of principal components."""

import itertools

import numpy as np
import pandas as pd
import pytest

import lsq
from support import close


@pytest.fixture(scope="module")
def hits():
    """Chromosomes of falling lengths, and 30 peaks of three variants each."""
    counts = np.linspace(400, 40, 25).astype(int)
    chrom = np.repeat([*map(str, range(1, 23)), "X", "Y", "MT"], counts)
    random = np.random.default_rng(0)
    p = random.random(len(chrom))
    for step, strength in ((0, 8), (1, 9 + np.arange(30)), (2, 8.5)):
        p[20 + step : 3020 : 100] = 10.0**-strength
    pos = 500_000 * np.concatenate([np.arange(1, count + 1) for count in counts])
    ids = [f"rs{10**6 + j}" for j in range(len(p))]
    return pd.DataFrame({"chrom": chrom, "pos": pos, "id": ids, "p": p})


def boxes(texts):
    return [text.get_window_extent() for text in texts if text.get_visible() and text.get_text()]


@pytest.mark.parametrize("prefix", ["", "chr"])
def test_labels_never_collide_at_any_size(hits, prefix):
    ax = lsq.plot.manhattan(hits.assign(chrom=prefix + hits.chrom), leads=True)
    assert [text.get_text() for text in ax.texts] == hits.id[21:3020:100].tolist()[::-1]
    for size, dpi, fewest in (((11, 3.8), 100, 18), ((4, 3), 72, 4), ((20, 6), 50, 23)):
        ax.figure.set(size_inches=size, dpi=dpi)
        ax.figure.canvas.draw()
        for shown in (boxes(ax.texts), boxes(ax.get_xticklabels())):
            assert len(shown) >= fewest
            assert not any(a.overlaps(b) for a, b in itertools.combinations(shown, 2))
        assert all(ax.bbox.count_contains(box.corners()) == 4 for box in boxes(ax.texts))
        assert ax.texts[0].get_visible()


def test_leads_by_table_or_by_id(hits):
    def labels(table, leads):
        ax = lsq.plot.manhattan(table, leads=leads)
        return [text.get_text() for text in ax.texts], ax.collections[3].get_offsets()[:, 1]

    leads = hits.iloc[[21, 221, 121]]
    names, heights = labels(hits, leads.assign(label=["$a_$", "APOE", None]))
    assert names == ["APOE", "rs1000121", r"\$a_\$"]
    close(heights, [11, 10, 9])
    assert labels(hits, leads.id)[0] == ["rs1000221", "rs1000121", "rs1000021"]
    assert labels(hits.assign(id="."), leads.assign(id="."))[0][0] == "1:111000000"
    assert not lsq.plot.manhattan(hits, leads=leads[:0]).texts
    assert not lsq.plot.manhattan(hits, leads=True, threshold=1e-99).texts
    with pytest.raises(lsq.InputError, match="lead 'rs1'"):
        lsq.plot.manhattan(hits, leads=["rs1"])
    with pytest.raises(ValueError, match="threshold"):
        lsq.plot.manhattan(hits, threshold=7.3)


def test_components_are_coloured_by_sample_id():
    G = lsq.datasets.simulate_genotypes(60, 500)
    components, sex = lsq.pca(G, 3), G.samples.sex
    scores = components.scores
    ax = components.plot(3, 1)
    close(ax.collections[0].get_offsets(), scores[["PC3", "PC1"]])
    assert ax.get_xlabel().startswith(f"PC3 ({components.variance_explained[2]:.2%}")

    ax = components.plot(color=sex.map({1: "_m", 2: "$f$"}).iloc[:4:-1])
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    assert sorted(names) == [r"\$f\$", "_m", "unknown"]
    males = ax.collections[1 + names.index("_m")].get_offsets()
    close(males, scores[5:][sex[5:] == 1][["PC1", "PC2"]])
    close(components.plot(color=scores.PC3.to_numpy()).collections[0].get_array(), scores.PC3)
    assert components.plot(color=G.samples.fid).get_legend().get_texts()[-1].get_text() == "other"
    with pytest.raises(ValueError, match="last component is 3"):
        components.plot(1, 4)
    with pytest.raises(lsq.InputError, match="60 values"):
        components.plot(color=[1, 2])


def test_a_qq_plot_of_only_the_small_p_values_is_refused():
    hits = lsq.scan(lsq.datasets.simulate_genotypes(50, 200), range(50), max_p=0.5)
    with pytest.raises(lsq.InputError, match="needs them all"):
        lsq.plot.qq(hits)
