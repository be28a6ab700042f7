import gzip
import json
import logging
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed
from hypothesis import given, settings
from hypothesis import strategies as st

import lsq
from lsq import InputError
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
        (".bim", lambda b: b.replace(b"\t5000\t", b"\tx\t", 1), "position .* 'x' in row 1"),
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
        if source.name == "cohort.bed" and target == tmp_path / "cohort.bed":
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
        ("IID y\na 1 2\nb 3 4", "more than 2 fields"),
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


def test_a_long_file_is_read_to_the_last_bit(tmp_path):
    values = np.random.default_rng(0).standard_normal((9000, 2)) ** 9
    lines = ["IID a b", *(f"{k:06} {a} {b}" for k, (a, b) in enumerate(values))]
    (tmp_path / "p.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    table = lsq.read_phenotypes(tmp_path / "p.gz")
    assert np.array_equal(table, values)
    assert table.index.tolist() == [f"{k:06}" for k in range(9000)]
    (tmp_path / "p").write_text("\n".join([*lines[:2500], "x 1", *lines[2500:]]))
    with pytest.raises(InputError, match="row 2501 has fewer"):
        lsq.read_phenotypes(tmp_path / "p")
    (tmp_path / "p.gz").write_bytes((tmp_path / "p.gz").read_bytes()[:-50])
    with pytest.raises(InputError, match=r"p\.gz is cut short"):
        lsq.read_phenotypes(tmp_path / "p.gz")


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
    y.attrs = json.loads(json.dumps(y.attrs))
    assert set(y.attrs) == {"family_ids"}  # the name under which stored tables have them
    assert lsq.scan(G, y).n.tolist() == lsq.scan(G, y[::-1]).n.tolist() == [39] * 5


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        (tmp_path / "p").write_text(text)
        return lsq.read_phenotypes(tmp_path / "p", **options)

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        '"FID" "IID" "y"\n"1" "f" "s1" 1.5\n"2" "f" "s2" 2\n',
        "IID\ty\n7\ts1\t1.5\n9\ts2\t2\n",
        '"y"\n"s1" 1.5\n"s2" 2\n',
        '"";"IID";"y"\n"1";"s1";1,5\n"2";"s2";2\n',
        ",y\ns1,1.5\ns2,2\n",
        "Unnamed: 0,iid,y\n5,s1,1.5\n3,s2,2\n",
        "X IID y\n1 s1 1.5\n2 s2 2\n",
        "IID y row\ns1 1.5 1\ns2 2 2\n",
        "#FID IID SID PAT MAT y\nf s1 1 0 0 1.5\nf s2 2 0 0 2\n",
        "ID_1 ID_2 missing y\n0 0 0 P\nf s1 0 1.5\nf s2 0.1 2\n",
        "# FID IID y\nf s1 1.5\nf s2 2\n",
        "##source=lab\nsubject y\ns1 1,5\ns2 2,0\n",
        " Iid , y \n s1 , 1.5 \n,\n s2 , 2 \n , \n",
        "IID,y\ns1,1.5,\ns2,2,\n",
        "IID\t\ty\ns1\t1.5\ns2 \t\t2\n",
    ],
)
def test_layouts_that_hold_one_trait(read, text):
    assert read(text).to_dict() == {"y": {"s1": 1.5, "s2": 2}}


@pytest.mark.parametrize(
    "text",
    ["s1 NA\ns2 1", "s1 urban\ns2 rural", "sample s1 4\nsample s2 1", "#1 2.5\ns2 1", "a 1\nb 2"],
)
def test_a_file_without_a_header_keeps_its_first_sample(read, text):
    assert len(read(text)) == 2


@pytest.mark.parametrize(
    "text", ["s1 X\ns2 1\ns3 2", "ann X\nbob 1\ncy 2", "a u\nb v\nc u", "who 2020\ns1 1\ns2 2"]
)
def test_a_first_row_with_two_readings_is_refused(read, text):
    with pytest.raises(InputError, match="header=True or header=False"):
        read(text)
    assert (len(read(text, header=False)), len(read(text, header=True))) == (3, 2)


def test_options_decide_the_layout(read):
    text = "y|who|clan\n1.5|007|a\n2|8|b"
    assert read(text, sep="|", header=True, id_columns="Who").y.to_dict() == {"007": 1.5, "8": 2}
    for ids in (["clan", "who"], [2, 1]):
        assert list(read(text, sep="|", header=True, id_columns=ids)) == ["y"]
    assert read("a 1 2\nb 1 3", id_columns=1).pheno1.tolist() == [1, 1]
    with pytest.raises(InputError, match="no column 'IID'"):
        read(text, sep="|", header=True, id_columns="IID")
    with pytest.raises(InputError, match="row numbers or sample IDs"):
        read('"","who","y"\n"1","a",1.5\n"2","b",2')


@pytest.mark.parametrize("nine", ["-9", "-9.0", "-9,0"])
def test_minus_nine_among_its_neighbours_needs_a_decision(read, nine):
    text = f"IID;y\na;-8\nb;{nine}\nc;-10\nd;NA"
    with pytest.raises(InputError, match="missing_values="):
        read(text)
    close(read(text, missing_values=[]).y, [-8, -9, -10, np.nan])
    close(read(text, missing_values=-9).y, [-8, np.nan, -10, np.nan])
    close(read(text.replace("NA", "?"), missing_values=["?", -10]).y, [-8, -9, np.nan, np.nan])


def test_plinks_codes_for_unknown_categories_and_sex(read):
    table = read("IID site SEX smokes\na NONE 0 none\nb x 1 yes\nc y 2 None")
    assert table.isna().sum().tolist() == [1, 1, 0]
    assert read("IID sex\na 0\nb 1").sex.tolist() == [0, 1]
    sex = np.arange(60) % 3
    calls = lsq.datasets.simulate_genotypes(60, 4).to_numpy()
    G, y = lsq.Genotypes.from_numpy(calls, samples={"sex": sex}), np.sin(np.arange(60))
    known = lsq.scan(G[sex > 0], y[sex > 0], covariates=sex[sex > 0])
    close(lsq.scan(G, y, covariates=G.samples[["sex"]]).t, known.t)


def test_a_join_that_loses_most_of_both_sides_is_refused(caplog):
    G = lsq.datasets.simulate_genotypes(379, 5)
    good = pd.Series(np.sin(np.arange(379)), G.samples.iid.tolist())
    bad = good.set_axis([*good.index[:20], *("x" + good.index[20:])])
    K = lsq.kinship(G).set_axis(bad.index).set_axis(bad.index, axis=1)
    for join in (
        lambda: lsq.scan(G, bad),
        lambda: lsq.scan(G, good, covariates=bad),
        lambda: lsq.scan(G, good, kinship=K),
        lambda: lsq.ridge(G, bad, 1.0),
        lambda: lsq.lmm(None, good, kinship=K),
    ):
        with pytest.raises(InputError, match="only 20 of their 379 and 379"):
            join()
    with caplog.at_level(logging.INFO, "lsq"):
        assert lsq.scan(G, good[:20]).n.max() == lsq.scan(G[:20], good).n.max() == 20
    assert "share 20 samples; left out: 359 only in the first, 0" in caplog.text


def test_missing_traits_are_written_as_plink_reads_them(tmp_path):
    samples = {"site": ["a", None, "b"], "y": [1.5, None, 2]}
    lsq.Genotypes.from_numpy([0, 1, 2], samples=samples).to_plink(tmp_path / "g")
    rows = [line.split()[5:] for line in (tmp_path / "g.fam").read_text().splitlines()]
    assert rows == [["a", "1.5"], ["NONE", "NA"], ["b", "2.0"]]
    assert lsq.read_plink(tmp_path / "g").samples.pheno1.isna().tolist() == [False, True, False]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_writer_leaves_nothing_for_good(tmp_path, stop):
    program = f"""
import lsq, pathlib, signal
pathlib.Path.write_text = lambda *_: signal.raise_signal({int(stop)})
lsq.Genotypes.from_numpy([0, 1]).to_plink("g")
"""
    run = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=False)
    assert run.returncode == -stop
    assert len(list(tmp_path.iterdir())) == (stop == signal.SIGKILL)
    lsq.Genotypes.from_numpy([0, 1]).to_plink(tmp_path / "g")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["g.bed", "g.bim", "g.fam"]
