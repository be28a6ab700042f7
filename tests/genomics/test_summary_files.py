import gzip
import hashlib
import json

import numpy as np
import pandas as pd
import pytest

import lsq
from lsq import InputError, read_summary, write_summary
from support import close, oracle, reference_file

MANDATORY = (
    "chromosome base_pair_location effect_allele other_allele beta standard_error "
    "effect_allele_frequency p_value"
)


@pytest.fixture(scope="module")
def study():
    G = lsq.datasets.simulate_genotypes(400, 60)
    noise = 0.01 * np.random.default_rng(0).standard_normal(400)
    return G, lsq.scan(G, G[:, 7].to_numpy()[:, 0] + noise).dropna()


def metadata_of(path):
    lines = path.with_name(f"{path.name}-meta.yaml").read_text().splitlines()
    return {key: json.loads(value) for key, value in (line.split(": ", 1) for line in lines)}


def test_a_file_of_only_the_small_p_values_is_marked(study, tmp_path):
    G, path = study[0], tmp_path / "y.tsv"
    y = G[:, 7].to_numpy()[:, 0] + np.random.default_rng(0).standard_normal(400)
    write_summary(lsq.scan(G, y, max_p=2.5e-5), path, metadata={"author_notes": "A pilot"})
    assert metadata_of(path)["author_notes"] == "A pilot; only the variants with p <= 2.5e-05"
    with pytest.raises(InputError, match=r"only the rows with p <= 2\.5e-05"):
        lsq.plot.qq(read_summary(path))


@pytest.mark.parametrize("name", ["y.tsv", "y.tsv.gz"])
def test_a_scan_survives_the_trip(study, tmp_path, name):
    (G, hits), path = study, tmp_path / name
    assert hits.p[7] == 0
    write_summary(hits, path, metadata={"genome_assembly": "GRCh38"})
    read = read_summary(path)
    pd.testing.assert_frame_equal(read, hits[list(read)], check_dtype=False, rtol=1e-13, atol=0)
    assert lsq.clump(read, G).id.tolist() == lsq.clump(hits, G).id.tolist()
    close(lsq.plot.qq(read).get_ylim(), lsq.plot.qq(hits).get_ylim())
    close(lsq.plot.manhattan(read).get_ylim(), lsq.plot.manhattan(hits).get_ylim())
    fields = metadata_of(path)
    assert fields["data_file_md5sum"] == hashlib.md5(path.read_bytes()).hexdigest()
    assert (fields["genome_assembly"], fields["samples"][0]["sample_size"]) == ("GRCh38", 400)

    mandatory = pd.read_csv(path, sep="\t", dtype=str).iloc[:, :8]
    assert list(mandatory) == MANDATORY.split()
    mandatory.to_csv(tmp_path / "bare", sep="\t", index=False)
    bare = read_summary(tmp_path / "bare")
    close(bare.neg_log10_p, hits.neg_log10_p, 1e-12)
    assert lsq.clump(bare, G).pos.tolist() == lsq.clump(hits, G).pos.tolist()


def test_parts_give_the_same_file_or_none(study, tmp_path):
    hits, path = study[1], tmp_path / "y.tsv.gz"
    write_summary(hits, path)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert metadata_of(path)["is_sorted"]
    write_summary(iter([hits[:0], hits[:25], hits[25:]]), path)
    assert gzip.decompress(path.read_bytes()) == gzip.decompress(before[path])
    write_summary(iter([hits[25:], hits[:25]]), path)
    assert not metadata_of(path)["is_sorted"]
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(InputError, match="several traits"):
        write_summary((hits.assign(trait=name) for name in "ab"), path)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_names_chromosomes_and_untested_variants(study, tmp_path):
    ids = ["=1+1", "@SUM(A1)", "'-x", "007", 'a "b"', "untested"]
    labels = ["chr1", "X", "24", "25", "26", "2"]
    hits, path = study[1][:6].assign(id=ids, chrom=labels), tmp_path / "y.tsv"
    hits.loc[5, ["beta", "se", "p"]] = np.nan
    write_summary(hits, path)
    cells = pd.read_csv(path, sep="\t", dtype=str)
    assert cells.chromosome.tolist() == ["1", "23", "24", "23", "25"]
    assert not cells.id.str.match("[-+=@]").any()
    read = read_summary(path)
    assert (read.id.tolist(), read.chrom.tolist()) == (ids[:5], labels[:5])
    write_summary(hits[3:], path, chromosomes=range(1, 30))
    assert pd.read_csv(path, sep="\t").chromosome.tolist() == [25, 26]


def test_plink2s_output(tmp_path):
    answers = oracle("scores")
    G = lsq.Genotypes.from_numpy(np.array(answers["calls"]), variants=answers["variants"])[:, :4]
    hits = lsq.scan(G, answers["traits"]["y"], covariates=np.arange(24) % 7)
    for name in ("linear", "logistic"):
        (tmp_path / name).write_text(answers[name])
    read, logistic = read_summary(tmp_path / "linear"), read_summary(tmp_path / "logistic")
    same = read.effect_allele == hits.effect_allele
    assert read.other_allele.tolist() == hits.other_allele.where(same, hits.effect_allele).tolist()
    close(read.beta, hits.beta.where(same, -hits.beta), 1e-5)
    close(read[["n", "se", "p", "neg_log10_p"]], hits[["n", "se", "p", "neg_log10_p"]], 1e-5)
    close(logistic.beta / logistic.se, logistic.t, 1e-4)


@pytest.mark.parametrize(
    "text",
    [
        "CHROM GENPOS ID ALLELE0 ALLELE1 A1FREQ N TEST BETA SE CHISQ LOG10P EXTRA\n"
        "23 150 rs1 G A 0.25 900 ADD 0.5 0.01 2500 399.69897000433604 NA",
        "SNP CHR BP GENPOS ALLELE1 ALLELE0 A1FREQ F_MISS BETA SE P_BOLT_LMM_INF P_BOLT_LMM\n"
        "rs1 23 150 0.02 A G 0.25 0 0.5 0.01 1.0E-300 2.0E-400",
        "#CHROM POS ID REF ALT A1 A1_FREQ TEST OBS_CT BETA SE T_STAT P\n"
        "23 150 rs1 A G A 0.25 ADD 900 0.5 0.01 50 2e-400",
    ],
)
def test_other_tools_columns_and_tiny_p_values(tmp_path, text):
    (tmp_path / "s").write_text(text)
    row = read_summary(tmp_path / "s").iloc[0]
    assert row.tolist()[:6] == ["23", 150, "rs1", "A", "G", 0.25]
    close(
        row[["beta", "se", "t", "p", "neg_log10_p"]].tolist(), [0.5, 0.01, 50, 0, 400 - np.log10(2)]
    )


def test_the_standards_own_conventions(tmp_path):
    (tmp_path / "s").write_text("chromosome base_pair_location odds_ratio p_value\n25 9 2 0.5")
    (tmp_path / "s-meta.yaml").write_text("coordinate_system: 0-based\n")
    row = read_summary(tmp_path / "s").iloc[0]
    assert (row.chrom, row.pos, row.beta) == ("MT", 10, np.log(2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("CHR POS P\n1 5 7.3", "row 2 is not in"),
        ("CHR POS BETA\n1 5 7.3", "no column 'p_value'"),
        ("CHR POS Allele1 Allele2 P\n1 5 A G 0.1", "which is the effect_allele"),
        ("CHR POS TEST P\n1 5 DOM 0.1\n1 5 age 0.1", "no ADD"),
        ("CHR POS P SE\n1 5 0.1 1\n1 6 0.", "different lengths"),
    ],
)
def test_unclear_summaries_are_refused(tmp_path, text, message):
    (tmp_path / "s").write_text(text)
    with pytest.raises(InputError, match=message):
        read_summary(tmp_path / "s")


def test_the_standards_example():
    read = read_summary(reference_file("formats/gwas_ssf/0000123.tsv"))
    assert read.id.tolist()[:2] == [".", "rs74143855"]
    close(
        read.loc[3, ["pos", "beta", "se", "freq"]].tolist(),
        [8458030, -0.0184003, 0.00101051, 0.78451],
    )
    close(read.neg_log10_p[3], 76 - np.log10(5.7))
