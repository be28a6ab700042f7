import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed
from hypothesis import given, settings
from hypothesis import strategies as st

import lsq
from support import REFERENCE_DATA, close, reference_file

PUBLIC = REFERENCE_DATA / "plink"


def same_calls(actual, expected):
    assert np.array_equal(actual.to_numpy(), expected, equal_nan=True)


@pytest.fixture
def cohort(tmp_path):
    G = lsq.datasets.simulate_genotypes(37, 60, missing=0.1)
    G.to_plink(tmp_path / "cohort")
    return lsq.read_plink(tmp_path / "cohort"), tmp_path / "cohort"


@pytest.mark.parametrize("bed", sorted(PUBLIC.glob("*/*.bed")), ids=lambda path: path.stem)
def test_public_filesets_against_bed_reader(bed, tmp_path):
    G, expected = lsq.read_plink(bed), open_bed(bed)
    same_calls(G, expected.read(dtype="float64"))
    for ours, theirs in [
        (G.samples.iid, expected.iid),
        (G.variants.id, expected.sid),
        (G.variants.chrom, expected.chromosome),
        (G.variants.pos, expected.bp_position),
        (G.variants.effect_allele, expected.allele_1),
    ]:
        assert ours.tolist() == theirs.tolist()
    G.to_plink(tmp_path / "copy")
    pd.testing.assert_frame_equal(lsq.read_plink(tmp_path / "copy").samples, G.samples)


@pytest.mark.parametrize("path", sorted(PUBLIC.glob("*/*.txt")), ids=lambda path: path.stem)
def test_public_phenotype_files(path):
    header = 0 if path.parent.name == "regenie" else None
    expected = pd.read_csv(path, sep=r"\s+", header=header, na_values=["-9"])
    table = lsq.read_phenotypes(path)
    assert table.index.tolist() == expected.iloc[:, 1].astype(str).tolist()
    expected = expected.iloc[:, 2:].set_axis(table.index).set_axis(table.columns, axis=1)
    pd.testing.assert_frame_equal(table, expected, check_dtype=False, rtol=1e-14)


def test_a_public_study_with_a_categorical_covariate():
    G = lsq.read_plink(reference_file("plink/regenie/example.bed"))
    y, covariates = (
        lsq.read_phenotypes(PUBLIC / "regenie" / name)
        for name in ("phenotype.txt", "covariates_wBin.txt")
    )
    table = y.join(covariates).loc[G.samples.iid].assign(g=G[:, 3].to_numpy())
    hits = lsq.scan(G, y.Y1[::-1], covariates=covariates)
    close(hits.t[3], lsq.ols("Y1 ~ V1 + V2 + V3 + V4 + V5 + g", table).t[-1])


@pytest.mark.parametrize("n", [1, 3, 4, 31, 32, 33, 130, 2100])
def test_views_and_round_trips(n, tmp_path):
    random = np.random.default_rng(n)
    calls = random.choice([0, 1, 2, np.nan], (n, 41))
    G = lsq.Genotypes.from_numpy(calls)
    for rows in (
        slice(None),
        slice(None, None, -2),
        random.permutation(n),
        calls[:, 0] != 5,
        [0, 0, -1],
    ):
        view, expected = G[rows, ::-1][:, 3:], calls[rows][:, ::-1][:, 3:]
        same_calls(view, expected)
        assert view.variant_stats().n.tolist() == np.isfinite(expected).sum(axis=0).tolist()
        close(view.sample_stats().missing, np.isnan(expected).mean(axis=1))
        view.to_plink(tmp_path / "view")
        assert np.array_equal(
            open_bed(tmp_path / "view.bed").read(dtype="float64"), expected, equal_nan=True
        )
        same_calls(pickle.loads(pickle.dumps(lsq.read_plink(tmp_path / "view"))), expected)
    same_calls(G["s1", ["v7", "v2"]], calls[:1, [6, 1]])


def test_filesets_by_chromosome_read_as_one(cohort, tmp_path):
    G = cohort[0]
    G[:, :25].to_plink(tmp_path / "a")
    G[:, 25:].to_plink(tmp_path / "b")
    joined = lsq.read_plink([tmp_path / "a", tmp_path / "b.bed"])
    same_calls(joined[:, ::-1], G.to_numpy()[:, ::-1])
    pd.testing.assert_frame_equal(joined.variants, G.variants)
    G[::-1].to_plink(tmp_path / "b")
    with pytest.raises(ValueError, match="same order"):
        lsq.read_plink([tmp_path / "a", tmp_path / "b"])


@pytest.mark.parametrize(
    ("suffix", "damage", "message"),
    [
        (".bed", lambda b: b[:-7], "596 bytes.* need 603"),
        (".bed", lambda b: b"", "not a PLINK 1"),
        (".bed", lambda b: b"abc" + b[3:], "6c 1b 01, not 61 62 63"),
        (".bed", lambda b: b"\x6c\x1b\x00" + b[3:], "sample-major"),
        (".fam", lambda b: b + b, "74 samples"),
        (".fam", lambda b: b"", "empty"),
        (".fam", lambda b: b[:-8], "row 37 has fewer"),
        (".bim", lambda b: b.replace(b"\t5000\t", b"\tx\t", 1), "position in row 1"),
        (".bim", lambda b: b.replace(b"rs9\t", b"rs 9\t"), "different lengths"),
        (".bim", lambda b: b"\xff" + b, "UTF-8"),
    ],
)
def test_a_damaged_fileset_names_the_cause(cohort, suffix, damage, message):
    path = cohort[1].with_suffix(suffix)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        lsq.read_plink(cohort[1])


def test_a_fam_file_that_is_one_sample_short(tmp_path):
    lsq.datasets.simulate_genotypes(40, 60).to_plink(tmp_path / "g")
    (tmp_path / "g.fam").write_text("".join((tmp_path / "g.fam").read_text().splitlines(True)[1:]))
    with pytest.raises(ValueError, match="more than the 39 samples"):
        lsq.read_plink(tmp_path / "g")


def test_a_file_truncated_after_reading_is_an_error(cohort):
    cohort[1].with_suffix(".bed").write_bytes(b"")
    with pytest.raises(ValueError, match="changed size"):
        cohort[0].to_numpy()


def test_writing_damages_nothing(cohort, tmp_path, monkeypatch):
    (G, prefix), other = cohort, lsq.datasets.simulate_genotypes(9, 9)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(ValueError, match="read from"):
        G[:5].to_plink(prefix)
    replace = Path.replace

    def failing(source, target):
        if source.name == "new.bed":
            raise OSError("disk full")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(OSError, match="disk full"):
        other.to_plink(prefix)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    monkeypatch.undo()
    calls = G.to_numpy()
    other.to_plink(prefix)
    same_calls(G, calls)
    assert lsq.read_plink(prefix).shape == (9, 9)


ROWS = [
    ["0", "007", "1.5", "a"],
    ["0", "8", "-9", "NA"],
    ["0", "NA12", "NA", "-9"],
    ["0", "x", "2", "b"],
]


@pytest.mark.parametrize("separator", [" ", "\t", "  \t", ",", ";", ", "])
@pytest.mark.parametrize(
    "header", ["FID IID y c", "#FID IID y c", "IID y c", "#IID y c", "person y c", ""]
)
@pytest.mark.parametrize("ending", ["\n", "\r\n\r\n"])
def test_every_spelling_of_a_phenotype_file(tmp_path, separator, header, ending):
    rows = [header.split(), *(row[len(header.split()) == 3 :] for row in ROWS)]
    path = tmp_path / "pheno.txt"
    path.write_bytes(("\ufeff" + ending.join(separator.join(row) for row in rows)).encode())
    table = lsq.read_phenotypes(path)
    assert table.index.tolist() == ["007", "8", "NA12", "x"]
    close(table.iloc[:, 0], [1.5, np.nan, np.nan, 2])
    assert table.iloc[:, 1].fillna("?").tolist() == ["a", "?", "?", "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("IID y\na 1\na 2", "more than once"),
        ("IID y\na 1.5\nb 2.5kg", "'2.5kg' in row 3"),
        ("IID,y\na,1\nb,2\nc,#DIV/0!", "'#DIV/0!' in row 4"),
        ("IID;y\na;1,500\nb;2,250", "thousands"),
        ("1.5 2.5\n3.5 1", "samples=G"),
        ("a 1 2\nb 1 3", "add a header"),
        ("IID y z\na 1 2\nb 1", "fewer than 3"),
        ("IID,y,z\na,1,2\nb,1", "different lengths"),
        ("FID IID y\n", "no rows"),
        ("", "empty"),
    ],
)
def test_ambiguous_phenotype_files(tmp_path, text, message):
    (tmp_path / "p").write_text(text)
    with pytest.raises(ValueError, match=message):
        lsq.read_phenotypes(tmp_path / "p")


@pytest.mark.parametrize("above", ["sep=;", "Traits by IID;;\n;;", "# exported 2020\n# n = 2"])
def test_lines_above_a_header_are_skipped(tmp_path, above):
    (tmp_path / "p").write_text(f"{above}\nFID;IID;y\nf;a;1,5\nf;b;2")
    assert lsq.read_phenotypes(tmp_path / "p").y.to_dict() == {"a": 1.5, "b": 2}


def test_a_file_without_ids_follows_the_samples(cohort, tmp_path):
    (tmp_path / "p").write_text("".join(f"{k % 2 + 1}\tNA\n" for k in range(37)))
    table = lsq.read_phenotypes(tmp_path / "p", samples=cohort[0])
    assert table.pheno1.to_dict() == {f"s{k + 1}": k % 2 + 1 for k in range(37)}
    with pytest.raises(ValueError, match="37 rows"):
        lsq.read_phenotypes(tmp_path / "p", samples=cohort[0][1:])


PIECES = st.sampled_from(
    [*' \t\n,;"#', "\r\n", "1", "2.5", "-9", "NA", "a", "IID", "FID", "é", "\0", "1e999"]
)


@settings(max_examples=150)
@given(st.lists(PIECES, max_size=30).map("".join), st.sampled_from([".fam", ".bim", ".txt"]))
def test_fuzzed_text_is_read_or_refused(tmp_path_factory, text, suffix):
    prefix = tmp_path_factory.getbasetemp() / "fuzzed"
    lsq.Genotypes.from_numpy([[0, 1], [1, 2]]).to_plink(prefix)
    prefix.with_suffix(suffix).write_text(text)
    try:
        result = (
            lsq.read_phenotypes(prefix.with_suffix(suffix))
            if suffix == ".txt"
            else lsq.read_plink(prefix)
        )
    except ValueError as error:
        assert "fuzzed" in str(error)
    else:
        assert len(result) > 0


@pytest.mark.parametrize("number", ["1,171.21", "1.171,21", "1\xa0171,21", "1,171,210"])
def test_thousands_separators_do_not_turn_a_trait_into_text(tmp_path, number):
    (tmp_path / "p.csv").write_text(f"IID;y\na;{number}\nb;2{number}\n")
    with pytest.raises(ValueError, match="thousands"):
        lsq.read_phenotypes(tmp_path / "p.csv")


def long_file(path, separator, last_row):
    rows = [
        ["IID", "y", "z"],
        *([f"{k:04}", f"{k}.5", "NA" if k % 9 else "-9"] for k in range(1500)),
        last_row,
    ]
    path.write_text("\n".join(separator.join(row) for row in rows))
    return path


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_the_end_of_a_long_file_is_read_as_its_start_would_be(tmp_path, separator):
    for missing in ("NA", ".", "-9.0", "null"):
        table = lsq.read_phenotypes(long_file(tmp_path / "p", separator, ["NA", missing, "1e-3"]))
        assert table.index[[7, -1]].tolist() == ["0007", "NA"]
        close(table.to_numpy()[[9, -1]], [[9.5, np.nan], [np.nan, 1e-3]])
    for row, message in (
        (["a", "1"], "fewer than 3|different lengths"),
        (["a", "1", "2", "3"], "different lengths"),
        (["a", "2kg", "1"], "'2kg' in row 1502"),
        (["0003", "1", "1"], "more than once"),
    ):
        with pytest.raises(ValueError, match=message):
            lsq.read_phenotypes(long_file(tmp_path / "p", separator, row))


@settings(max_examples=150)
@given(st.lists(PIECES | st.sampled_from(["v1", "A", "B"]), max_size=20).map("".join))
def test_fuzzed_weights_and_the_ends_of_long_files_are_read_or_refused(tmp_path_factory, text):
    path, G = tmp_path_factory.getbasetemp() / "fuzzed.txt", lsq.Genotypes.from_numpy([0, 1])
    rows = "".join(f"s{k} {k}.5\n" for k in range(300))
    for start, read in (
        ("id effect_allele other_allele beta\nv1 A B 1\n", G.score),
        (f"IID y\n{rows}", lsq.read_phenotypes),
    ):
        path.write_text(start + text)
        try:
            assert np.ravel(read(path))[1] in (1, 1.5)
        except ValueError as error:
            assert "fuzzed" in str(error) or "weights" in str(error)


def test_a_file_that_threads_share_is_read_the_same(tmp_path):
    values = np.random.default_rng(0).standard_normal((90_000, 2)).round(6)
    lines = ["IID a b", *(f"{k:06} {a} {b}" for k, (a, b) in enumerate(values))]
    (tmp_path / "p").write_text("\n".join(lines))
    with lsq.threads(3):
        table = lsq.read_phenotypes(tmp_path / "p")
        close(table, values, 1e-15)
        assert table.index.tolist() == [f"{k:06}" for k in range(90_000)]
        (tmp_path / "p").write_text("\n".join([*lines[:25_000], "x 1", *lines[25_000:]]))
        with pytest.raises(ValueError, match="row 25001 has fewer"):
            lsq.read_phenotypes(tmp_path / "p")


def test_a_long_file_of_tabs_may_have_an_empty_cell_or_a_space_anywhere(tmp_path):
    table = lsq.read_phenotypes(long_file(tmp_path / "p", "\t", ["a b", "", "1"]))
    assert table.index[-1] == "a b"
    close(table.to_numpy()[-1], [np.nan, 1])


@pytest.mark.parametrize("rows", [3, 30, 31, 200, 201, 3000])
@pytest.mark.parametrize("separator", [",", " ", "\t", " , "])
def test_quoted_fields_in_short_and_long_files(tmp_path, rows, separator):
    lines = [['"IID"', '"body\nmass"', '"site"']]
    lines += [[str(k).zfill(600 if rows < 999 else 5), f"{k}.5", '"a, ""b"""'] for k in range(rows)]
    text = "\n".join(separator.join(line) for line in lines)
    (tmp_path / "p").write_text(text)
    table = lsq.read_phenotypes(tmp_path / "p")
    assert table["body\nmass"].tolist() == [k + 0.5 for k in range(rows)]
    assert set(table.site) == {'a, "b"'}
    (tmp_path / "p").write_text(text[:-1])
    with pytest.raises(ValueError, match=r"never closed|different lengths"):
        lsq.read_phenotypes(tmp_path / "p")


def test_a_text_id_above_many_numeric_ones_is_no_header(tmp_path):
    ids = [f"S{k}" if k % 150 == 0 else str(k) for k in range(3000)]
    (tmp_path / "p").write_text("".join(f"{name} {k}.5\n" for k, name in enumerate(ids)))
    assert lsq.read_phenotypes(tmp_path / "p").index.tolist() == ids


def test_family_ids_outlive_a_reordering_and_json(tmp_path):
    G = lsq.datasets.simulate_genotypes(40, 5)
    table = G.samples[["fid", "iid"]].assign(y=np.sin(np.arange(40)))
    table.iloc[3, 0] = "other"
    table.to_csv(tmp_path / "p", index=False)
    y = lsq.read_phenotypes(tmp_path / "p").y[::-1]
    for saved in (y.attrs, {"families": table.fid.to_dict()}):
        y.attrs = json.loads(json.dumps(saved))
        assert lsq.scan(G, y).n.tolist() == lsq.scan(G, y[::-1]).n.tolist() == [39] * 5
