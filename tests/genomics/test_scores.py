import gzip

import numpy as np
import pandas as pd
import pytest

import lsq
from lsq import InputError
from support import close, oracle, reference_file

COMPLEMENT = str.maketrans("ACGT", "TGCA")
ALLELES = ["effect_allele", "other_allele"]


@pytest.fixture
def study():
    """Calls, their variants, and weights for them. Every fifth variant is A/T."""
    random = np.random.default_rng(0)
    variants = pd.DataFrame(
        {
            "id": [f"rs{k}" for k in range(50)],
            "chrom": np.repeat(["1", "X"], 25),
            "pos": 100 + np.arange(50) % 25,
            "effect_allele": list("ACGTA") * 10,
            "other_allele": list("GTAGT") * 10,
        }
    )
    calls = random.integers(0, 3, (30, 50)).astype(float)
    return calls, variants, variants.assign(beta=random.standard_normal(50))


def cohort(calls, variants):
    return lsq.Genotypes.from_numpy(calls, variants=variants)


def test_weights_on_the_other_strand_need_a_rule(study):
    calls, variants, weights = study
    G, turned, palindromic = cohort(calls, variants), np.arange(50) < 20, np.arange(50) % 5 == 4
    for name in ALLELES:
        weights.loc[turned, name] = weights[name].str.translate(COMPLEMENT)
    with pytest.raises(InputError, match=r"16 weights.*strand="):
        G.score(weights)
    flipped = G.score(weights, strand="flip")
    close(flipped, calls @ (weights.beta * ~palindromic))
    assert [flipped.attrs[f"n_{key}"] for key in ("matched", "flipped", "palindromic")] == [
        40,
        16,
        10,
    ]
    as_written = np.where(turned & palindromic, 2 - calls, calls)
    close(G.score(weights, strand="flip_keep_palindromic"), as_written @ weights.beta)
    same = G.score(weights, strand="same")
    close(same, as_written @ (weights.beta * (palindromic | ~turned)))
    assert same.attrs["n_other_strand"] == 16
    with pytest.raises(InputError, match="16 variants on the other strand"):
        lsq.ridge(G, np.arange(30), 1.0).predict(cohort(calls, weights.drop(columns="beta")))


def test_no_weights_are_an_error(study, tmp_path):
    calls, variants, weights = study
    G = cohort(calls, variants)
    weights[:0].to_csv(tmp_path / "header", index=False)
    (tmp_path / "empty").touch()
    for source in (weights[:0], tmp_path / "header", tmp_path / "empty"):
        with pytest.raises(InputError, match=r"empty|no rows"):
            G.score(source, min_overlap=0)
    with pytest.raises(InputError, match="only 0 of"):
        G.score(weights.assign(id=weights.id + "x"), min_overlap=0)
    with pytest.raises(InputError, match="'rs3' more than once"):
        G.score(weights.iloc[[1, 3, 3]])


@pytest.mark.parametrize("options", [{"sep": ";", "decimal": ","}, {"sep": "\t"}, {"sep": " "}])
def test_spaces_case_and_notes_change_no_score(study, tmp_path, options):
    calls, variants, weights = study
    untidy = weights.assign(id=weights.id + " ", effect_allele=weights.effect_allele.str.lower())
    untidy.columns = untidy.columns.str.upper()
    (tmp_path / "w").write_text("#build=38\n# notes\n" + untidy.to_csv(**options))
    for source in (untidy, tmp_path / "w"):
        close(cohort(calls, variants).score(source, min_overlap=1), calls @ weights.beta, 1e-14)


def test_variants_without_ids_match_by_position(study):
    calls, variants, weights = study
    unnamed = variants.assign(id=".")
    other = cohort(calls, unnamed.assign(chrom=np.repeat(["chr1", "23"], 25)))
    for table in (weights, weights.assign(id="."), weights.drop(columns="id")):
        close(other[:, ::-1].score(table), calls @ weights.beta)
    with pytest.raises(InputError, match="only 0 of"):
        other[:, 25:].score(weights.assign(id=".")[:25])
    fit = lsq.ridge(cohort(calls, unnamed), np.arange(30), 1.0)
    close(other[:, ::-1].score(fit.score_weights()) + fit.intercept, fit.fitted)
    close(fit.predict(other[:, ::-1]), fit.fitted)
    renamed = weights.assign(id=weights.id[::-1].to_numpy())
    close(cohort(calls, variants).score(renamed, match="position"), calls @ weights.beta)


def test_repeated_ids_are_told_apart_by_position(study):
    calls, variants, weights = study
    G = cohort(calls, variants.assign(id="same"))
    close(G[:, ::-1].score(weights.assign(id="same")), calls @ weights.beta)
    with pytest.raises(InputError, match="more than once"):
        G.score(weights.assign(id="same").drop(columns="pos")[:1])


def test_an_allele_that_the_cohort_never_saw_matches(study):
    calls, variants, weights = study
    calls[:, :2] = [0, 2]
    stored = calls.copy()
    stored[:, 1] = 0
    variants.loc[:1, ALLELES] = [["0", "G"], ["0", "C"]]
    close(cohort(stored, variants).score(weights, min_overlap=1), calls @ weights.beta)


def test_a_missing_call_takes_the_tables_frequency_or_else_the_cohorts(study):
    calls, variants, weights = study
    calls[::4, ::3] = np.nan
    G = cohort(2 - calls, variants.rename(columns=dict(zip(ALLELES, ALLELES[::-1], strict=True))))
    for table, fill in ((weights, np.nanmean(calls, axis=0)), (weights.assign(freq=0.1), 0.2)):
        close(G.score(table), np.where(np.isnan(calls), fill, calls) @ weights.beta)


@pytest.mark.parametrize("model", ["additive", "dominant", "recessive"])
def test_catalog_files_against_plink2(model, tmp_path):
    answers = oracle("scores")
    G = cohort(np.array(answers["calls"]), answers["variants"])
    weights = pd.DataFrame(answers["weights"])
    flags = {"is_dominant": model == "dominant", "is_recessive": model == "recessive"}
    multiples = {"additive": [0, 1, 2], "dominant": [0, 1, 1], "recessive": [0, 0, 1]}[model]
    per_dosage = {f"dosage_{k}_weight": weights.effect_weight * multiples[k] for k in range(3)}
    harmonised = {
        "chr_name": 9,
        "chr_position": 1,
        "hm_chr": G.variants.chrom,
        "hm_pos": G.variants.pos,
    }
    for table in (
        weights.assign(**flags),
        weights.assign(effect_type=model),
        weights.drop(columns="effect_weight").assign(**per_dosage),
        weights.assign(rsID="x" + weights.rsID, hm_rsID="", **flags, **harmonised),
    ):
        text = "###PGS CATALOG SCORING FILE\n#pgs_id=PGS0\n" + table.to_csv(sep="\t", index=False)
        (tmp_path / "w.txt.gz").write_bytes(gzip.compress(text.encode()))
        for source in (table, tmp_path / "w.txt.gz"):
            close(G.score(source, min_overlap=1), answers[model], 1e-5)


def test_rows_that_single_calls_cannot_score(study):
    calls, variants, weights = study
    variants.loc[1, ["id", "effect_allele", "other_allele"]] = ["rs0", "C", "G"]
    G, lone = cohort(calls, variants), pd.DataFrame({"rsID": ["rs0", "rs2"], "effect_allele": "G"})
    scores = G.score(lone.assign(effect_weight=1))
    close(scores, calls[:, 2])
    assert scores.attrs["n_ambiguous"] == 1
    for change, message in (
        ({"is_haplotype": "TRUE"}, "is_haplotype"),
        ({"is_dominant": "maybe"}, "neither True nor False"),
        ({"is_dominant": True, "is_recessive": True}, "both"),
        ({"dosage_0_weight": 1}, "dosage_1_weight"),
    ):
        with pytest.raises(InputError, match=message):
            G.score(weights.assign(**change))


@pytest.mark.parametrize(
    "name",
    [
        "PGS000001.txt.gz",
        "PGS000001_hmPOS_GRCh38.txt.gz",
        "PGS000802_hmPOS_GRCh37.txt",
        "PGS001229_hmPOS_GRCh38.txt.gz",
        "PGS004255_hmPOS_GRCh38.txt.gz",
    ],
)
def test_published_scores(name):
    path = reference_file(f"formats/pgs_catalog/{name}")
    table = pd.read_csv(path, sep="\t", comment="#", low_memory=False)
    place = ["hm_chr", "hm_pos"] if "hm_pos" in table else ["chr_name", "chr_position"]
    table = table.dropna(subset=[name for name in place if name in table]).reset_index()
    variants = table.reindex(columns=place, fill_value=0).set_axis(["chrom", "pos"], axis=1)
    variants = variants.astype({"pos": int}).assign(
        id=table.get("rsID", "."),
        effect_allele=table.other_allele,
        other_allele=table.effect_allele,
    )
    copies = np.random.default_rng(0).integers(0, 3, (5, len(table)))
    if "effect_weight" in table:
        haploid = variants.chrom.isin(["Y", "MT"]).to_numpy()  # stored as 0 or 2
        counted = np.where(table.get("is_dominant", False), copies > 0, copies / (1 + haploid))
        expected = (
            np.where(table.get("is_recessive", False), copies > 1, counted) @ table.effect_weight
        )
    else:
        expected = np.choose(copies, [table[f"dosage_{k}_weight"] for k in range(3)]).sum(axis=1)
    scores = cohort(2 - copies, variants).score(path)
    close(scores, expected)
    assert scores.attrs["n_matched"] == len(table)


def test_a_version_1_table_counts_haploid_calls_as_stored(tmp_path):
    calls = np.array([[0, 2, 2], [1, 0, 2], [2, np.nan, 0], [1, 2, 0]])
    lsq.Genotypes.from_numpy(calls).to_plink(tmp_path / "g")
    (tmp_path / "g.bim").write_text("1 a 0 1 A C\nY b 0 2 A C\nMT c 0 3 A C\n")
    (tmp_path / "g.fam").write_text("".join(f"0 s{i} 0 0 {s} -9\n" for i, s in enumerate("1121")))
    stored = "id,effect_allele,other_allele,beta,freq\na,A,C,1,0.5\nb,A,C,10,0.25\nc,A,C,100,0.5\n"
    (tmp_path / "weights.csv").write_text(stored)
    scores = lsq.read_plink(tmp_path / "g").score(tmp_path / "weights.csv")
    assert scores.tolist() == [220, 201, 7, 21]
