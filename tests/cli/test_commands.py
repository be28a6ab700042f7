"""Each command gives what the public functions give, and refuses bad input in one line."""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import lsq
from lsq.cli.app import main
from lsq.cli.commands import COMMANDS
from lsq.runtime.progress import Progress, report, step
from oracles.sample_qc import cohort
from support import ROOT, close, run_python

STUDY = "--genotypes g.bed --phenotypes traits.txt"


@pytest.fixture(scope="module")
def study():
    return lsq.datasets.simulate_cohort(240, 2000, chromosomes=4, covariates=2, prevalence=0.3)


@pytest.fixture(autouse=True)
def G(study, tmp_path, monkeypatch):
    """The study as files in the current folder, with its tables in other orders."""
    monkeypatch.chdir(tmp_path)
    study.genotypes.to_plink("g")
    study.traits[::-1].to_csv("traits.txt", sep="\t", index_label="IID")
    study.covariates[3:].sample(frac=1, random_state=0).to_csv("covar.csv", index_label="IID")
    return study.genotypes


@pytest.fixture
def run(capsys):
    def log_of(command):
        status = main(shlex.split(command))
        out, err = capsys.readouterr()
        assert (status, err) == (0, "")
        return out

    return log_of


def table(path):
    return pd.read_csv(path, sep="\t")


def assert_scan(path, hits, tolerance=1e-10):
    found, hits = lsq.read_summary(path), hits[hits.p.notna()]
    assert found.id.tolist() == hits.id.tolist()
    for name in ("beta", "se", "neg_log10_p", "n"):
        close(found[name], hits[name], tolerance)


def test_scan_joins_its_tables_by_id(run, G, study):
    batch = pd.Series(np.arange(240) % 3, G.samples.index, name="batch")
    batch.to_frame().assign(unused=1.0).to_csv("batch.txt", sep=" ", index_label="IID")
    chosen = " ".join(f"--covariate {name}" for name in [*study.covariates, "batch"])
    log = run(
        f"scan {STUDY} --trait trait --covariates covar.csv --covariates batch.txt {chosen} "
        "--categorical batch --threads 1 --out y.tsv.gz --log y.log"
    )
    C = study.covariates[3:].join(batch.astype(str))
    assert_scan("y.tsv.gz", lsq.scan(G, study.traits.trait, covariates=C))
    for line in ("read 240 samples and 2000 variants", "3 samples: no covariate", "finished"):
        assert line in log
        assert line in Path("y.log").read_text()


def test_scan_of_each_trait_and_of_the_fam_file(run, G, study):
    assert run(f"scan {STUDY} --out {{trait}}.tsv --quiet") == ""
    for name in ("trait", "disease"):
        assert_scan(f"{name}.tsv", lsq.scan(G, study.traits[name]))
    samples = G.samples.assign(pheno1=study.traits.trait)
    lsq.Genotypes.from_numpy(G.to_numpy(), variants=G.variants, samples=samples).to_plink("fam")
    run("scan --genotypes fam --kinship g.bed --loco --region 2 --max-p 0.1 --out mixed.tsv")
    hits = lsq.scan(G.region("2"), study.traits.trait, kinship=G, loco=True)
    assert_scan("mixed.tsv", hits[hits.p <= 0.1])


def test_selections(run, G):
    samples, ids = G.samples, G.variants.id
    samples[["fid", "iid"]][10:100].to_csv("keep", sep=" ", header=False, index=False)
    Path("remove").write_text(f"#IID\n{samples.iid.iloc[20]}\nnobody\n")
    Path("extract").write_text("\n".join(ids[::2]))
    Path("exclude").write_text("")
    lists = " ".join(f"--{name} {name}" for name in ("keep", "remove", "extract", "exclude"))
    log = run(f"convert --genotypes g.bed {lists} --region chr1 --min-maf 0.1 --out part.pgen")
    expected = G[[*range(10, 20), *range(21, 100)], :500:2].filter(min_maf=0.1)
    part = lsq.read_genotypes("part.pgen")
    close(part.to_numpy(), expected.to_numpy())
    assert part.samples.iid.tolist() == expected.samples.iid.tolist()
    assert "remove: found 1 of its 2 samples" in log
    assert "left out 150 of 240 samples: --keep" in log
    assert "variants: --min-maf" in log


def test_convert_rounds_dosages_only_when_asked(run, capsys):
    lsq.Genotypes.from_numpy([[0.05, 0.5], [1, 1.95]]).to_pgen("d")
    assert main(["convert", "--genotypes", "d.pgen", "--out", "calls.bed"]) == 1
    assert "--hard-calls" in capsys.readouterr().err
    run("convert --genotypes d.pgen --hard-calls 0.1 --out calls.bed")
    close(lsq.read_plink("calls").to_numpy(), [[0, np.nan], [1, 2]])


def test_qc_lists_what_passes_even_without_variant_ids(run):
    whole = cohort()
    variants = whole.variants.assign(id=".")
    G = lsq.Genotypes.from_numpy(whole.to_numpy(), variants=variants, samples=whole.samples)
    G.to_plink("x")
    run("qc --genotypes x.bed --check-sex --max-kinship 0.3 --out qc")
    stats = G.sample_stats()
    close(table("qc.samples.tsv").x_inbreeding, stats.x_inbreeding)
    close(table("qc.variants.tsv").hwe_p, G.variant_stats().hwe_p)
    assert {"sex_mismatch", "related", "min_hwe_p"} <= {*table("qc.removed.tsv").reason}
    run("convert --genotypes x.bed --keep qc.keep --extract qc.extract --out clean.bed")
    expected = G[~stats.sex_mismatch].filter().unrelated(max_kinship=0.3)
    close(lsq.read_plink("clean").to_numpy(), expected.to_numpy())


def test_pca_projects_the_relatives(run, G):
    run("pca --genotypes g.bed --count 2 --prune 0.5 --max-kinship 0.177 --out pcs.tsv.gz")
    components = lsq.pca(G.unrelated(max_kinship=0.177).prune(r2=0.5), 2)
    assert len(components.scores) < len(G)
    close(lsq.read_phenotypes("pcs.tsv.gz"), components.project(G))


def test_clump_score_and_plot(run, G, study):
    hits = lsq.scan(G, study.traits.trait)
    lsq.write_summary(hits, "y.tsv")
    run("clump --genotypes g.bed --summary y.tsv --max-p 0.01 --region 1 --out leads.tsv")
    leads = lsq.clump(hits[hits.chrom == "1"], G, max_p=0.01)
    assert table("leads.tsv").id.tolist() == leads.id.tolist()
    assert "n_matched" in run("score --genotypes g.bed --weights leads.tsv --out scores.tsv")
    close(lsq.read_phenotypes("scores.tsv").score, G.score(leads))
    run("plot --summary y.tsv --leads leads.tsv --out m.svg")
    assert f"<!-- {leads.id.iloc[0]} -->" in Path("m.svg").read_text()

    run("clump --genotypes g.bed --summary y.tsv --max-p 1e-200 --out none.tsv")
    assert table("none.tsv").empty
    run("plot --summary y.tsv --leads none.tsv --out m.png")


def test_polygenic_serves_scans_and_scores(run, G, study):
    options = f"{STUDY} --trait trait --covariates covar.csv"
    log = run(f"polygenic {options} --prior normal --seed 1 --out m.lsq --write-weights w.tsv")
    assert "Heritability" in log
    y, C = study.traits.trait, study.covariates[3:]
    model = lsq.polygenic(G, y, covariates=C, prior="normal", seed=1)
    run(f"scan {options} --polygenic m.lsq --region 3 --out y.tsv")
    assert_scan("y.tsv", lsq.scan(G.region("3"), y, covariates=C, polygenic=model), 1e-6)
    run("score --genotypes g.bed --weights w.tsv --out s.tsv")
    close(table("s.tsv").score, G.score(model.score_weights()), 1e-6)


def test_finemap_from_a_trait_and_from_a_scan(run, G, study):
    locus = G.region("1")[:, :60]
    y = study.traits.trait + np.nan_to_num(locus.to_numpy()[:, 30])
    y.to_csv("y.txt", sep=" ", index_label="IID")
    lsq.write_summary(hits := lsq.scan(G, y).dropna(), "y.tsv")
    command = f"finemap --genotypes g.bed --region 1:1-{locus.variants.pos.max()} --max-effects 3"
    run(f"{command} --phenotypes y.txt --out a.tsv --plot a.png")
    close(table("a.tsv").pip, lsq.finemap(locus, y, max_effects=3).pip, 1e-6)
    run(f"{command} --summary y.tsv --out b.tsv")
    hits = hits[hits.id.isin(locus.variants.id)]
    close(table("b.tsv").pip, lsq.finemap(hits, ld=lsq.ld(locus), max_effects=3).pip, 1e-6)
    assert table("b.tsv").credible_set.any()


def test_names_stay_text_in_a_spreadsheet_and_read_back(run, G):
    names = ["=1+1", "-5", "@a", "007", *G.samples.iid[4:]]
    samples = G.samples.assign(iid=names, fid="+f")
    lsq.Genotypes.from_numpy(G.to_numpy(), variants=G.variants, samples=samples).to_plink("odd")
    run("pca --genotypes odd.bed --count 1 --out pcs.tsv")
    cells = [line.split("\t")[:2] for line in Path("pcs.tsv").read_text().splitlines()[1:5]]
    assert cells == [["'+f", "'=1+1"], ["'+f", "'-5"], ["'+f", "'@a"], ["'+f", "007"]]
    assert lsq.read_phenotypes("pcs.tsv").index.tolist() == names
    assert "found 240 of its 240" in run("convert --genotypes odd.bed --keep pcs.tsv --out o.bed")


def test_an_ambiguous_table_names_the_option_that_decides(run, G, study, capsys):
    y = study.traits.trait - 9
    y.iloc[0] = -9
    y.to_csv("low.txt", sep=" ", index_label="IID")
    command = "scan --genotypes g.bed --phenotypes low.txt --out y.tsv"
    assert main(command.split()) == 1
    assert "--missing-values -9 if it is missing, or --missing-values ''" in capsys.readouterr().err
    for codes, values in (("-9", y[1:]), ("''", y)):
        run(f"{command} --missing-values {codes}")
        assert_scan("y.tsv", lsq.scan(G, values))


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        (f"scan {STUDY} --out old.tsv", 1, "choose one --trait of traits.txt: trait, disease"),
        (f"scan {STUDY} --trait bmi --out old.tsv", 1, "'bmi' is not a column"),
        (f"scan {STUDY} --trait trait --out no/y.tsv", 1, "there is no folder no"),
        (f"scan {STUDY} --trait trait --out traits.txt", 1, "--out and --phenotypes both name"),
        (f"scan {STUDY} --trait trait --family binomial --out old.tsv", 1, "--family binomial"),
        (f"scan {STUDY} --trait trait --categorical a --out old.tsv", 1, "--covariates"),
        ("scan --genotypes g.bed --out old.tsv", 1, "give --phenotypes"),
        ("scan --genotypes g.bed --phenotypes no.txt --out old.tsv", 1, "no.txt: No such file"),
        ("scan --genotypes g.bed", 2, "--out"),
        ("pca --genotypes g.bed --count many --out old.tsv", 2, "--count"),
        ("pca --genotypes g.bed --out old.tsv --plot pcs.doc", 1, ".png"),
        ("pca --genotypes g.bed --out old.tsv --threads 0", 1, "thread count"),
        ("pca --genotypes g.bed --out old.tsv --min-maf 2", 1, "--min-maf must be from 0 to 1"),
        ("pca --genotypes g.bed --out old.tsv --keep old.tsv", 1, "--out and --keep"),
        ("pca --genotypes g.bed --out p.tsv --keep old.tsv", 1, "--keep old.tsv leaves no sample"),
        ("pca --genotypes g.bed --out old.tsv --region 1:1-2", 1, "no variant"),
        ("pca --genotypes g.bed --out old.tsv --extract g.bim", 1, "one variant ID a line"),
        ("qc --genotypes g.bed --check-sex --out qc", 1, "needs variants on X"),
        ("score --genotypes g.bed --weights traits.txt --out old.tsv", 1, "no column"),
        ("convert --genotypes g.bed --out g.vcf", 1, ".pgen or .bed"),
        ("convert --genotypes traits.txt --out new.bed", 1, "traits.txt"),
        ("plot --summary g.bed --out m.png", 1, "g.bed"),
        (f"finemap {STUDY} --trait trait --out old.tsv", 1, "--region"),
        (f"scan {STUDY} --trait trait --polygenic old.tsv --out y.tsv", 1, "old.tsv"),
        ("scna", 2, "scna"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(command, status, words, capsys):
    Path("old.tsv").write_text("old\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(command.split()) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("lsq: error: ")
    assert words in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_ctrl_c_leaves_no_output(monkeypatch, capsys):
    monkeypatch.setattr(lsq.Components, "plot", Mock(side_effect=KeyboardInterrupt))
    before = {*Path().iterdir()}
    assert main(["pca", "--genotypes", "g.bed", "--out", "p.tsv", "--plot", "p.png"]) == 130
    assert capsys.readouterr().err == "lsq: interrupted\n"
    assert {*Path().iterdir()} == before


def test_progress_reaches_the_log(run, G, monkeypatch):
    monkeypatch.setattr("lsq.runtime.progress._DELAY_SECONDS", 0)
    assert "writing genotypes: " in run("convert --genotypes g.bed --out h.bed --log h.log")
    assert "% after " in Path("h.log").read_text()


def test_nested_steps_share_one_range(monkeypatch):
    shown = []
    monkeypatch.setattr(Progress, "show", lambda _, stage, fraction: shown.append(fraction))
    with Progress(True):
        with step("a", 1, 2), step("a", 1, 4):
            report("a", 0.5)
        report("b", 1.5)
    assert shown == [0.5, 0.625, 0.6875, 1]


def test_help_loads_nothing_slow_and_the_manual_names_every_option(run):
    modules = run_python("import sys; from lsq.cli.app import main; main([]); print(*sys.modules)")
    assert not {"pandas", "scipy", "matplotlib", "rich"} & {*modules.split()}
    manual = (ROOT / "docs" / "command-line.md").read_text().replace("`", " ").split()
    for command in COMMANDS:
        lines = run(f"{command.__name__} --help").splitlines()
        options = {
            line.split()[0] for line in lines if line.startswith("  --") and "  " in line[2:]
        }
        assert "--threads" in options
        assert options <= {*manual}


def test_the_whole_study(tmp_path):
    for name, arguments in (("python", ""), ("lsq", "-m lsq")):
        program = tmp_path / name
        program.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n')
        program.chmod(0o755)
    Path("study").mkdir()
    finished = subprocess.run(
        ["sh", ROOT / "examples" / "study.sh"],
        cwd="study",
        env={**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert (finished.returncode, finished.stderr) == (0, "")
    for name in ("pcs", "manhattan", "qq"):
        assert Path(f"study/{name}.png").read_bytes().startswith(b"\x89PNG")
    assert set(table("study/leads.tsv").chrom) <= {1, 3, 5, 7}  # which hold all the effects
    scores, traits = (lsq.read_phenotypes(f"study/{name}") for name in ("scores.tsv", "traits.txt"))
    assert scores.score.corr(traits.height) > 0.5
