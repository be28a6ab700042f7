"""Reading .pgen, BGEN, VCF and BCF files: their values, their tables and their faults."""

import gzip
import os
import struct
import sys
from contextlib import suppress

import bgen
import cyvcf2
import numpy as np
import pgenlib
import pytest
import zstandard

import lsq
from genotype_files import Record, random_record, record_of, write_bgen, write_vcf
from lsq import InputError, read_genotypes
from support import close, reference_file, search_seeds

NAN = np.nan


def equal(G, expected):
    np.testing.assert_array_equal(G.to_numpy(), expected)


def small_bgen(path, n=9, **options):
    random = np.random.RandomState(0)
    records = [random_record(random, n, alleles=k) for k in (2, 3, 2, 2)]
    return write_bgen(path, records, **options)


@pytest.mark.parametrize("phased", [False, True])
@pytest.mark.parametrize("compression", [0, 1, 2])
def test_bgen_at_every_bit_depth(tmp_path, phased, compression):
    random = np.random.RandomState(1)
    records = [random_record(random, 37, bits, phased=phased) for bits in range(1, 33)]
    expected = write_bgen(tmp_path / "g.bgen", records, compression=compression)
    G = read_genotypes(tmp_path / "g.bgen")
    equal(G, expected)
    for j in (7, 15, 22, 23):  # alone, a variant is decoded to the narrowest type
        equal(G[:, j], expected[:, [j]])


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("phased", [False, True])
def test_bgen_with_haploid_samples_and_several_alleles(tmp_path, phased, index):
    random = np.random.RandomState(2)
    ploidies = random.randint(1, 3, 21)
    records = [random_record(random, 21, 8, k, phased, ploidies) for k in (2, 5, 3)]
    expected = write_bgen(tmp_path / "g.bgen", records, chrom="", index=index)
    G = read_genotypes(tmp_path / "g.bgen")
    equal(G, expected)
    assert G.variants.id.tolist() == ["rs1", *["rs2"] * 4, "rs3", "rs3"]
    assert G.variants.effect_allele.tolist() == ["C", "C", "G", "T", "AT" * 200, "C", "G"]
    assert {*G.variants.other_allele} == {"A"} and {*G.variants.chrom} == {"0"}


@pytest.mark.parametrize("compression", [0, 1])
def test_bgen_of_the_first_layout(tmp_path, compression):
    triples = np.array([[32768, 0, 0], [0, 0, 0], [0, 8192, 24576], [0, 8192, 8192]], "<u2")
    record = Record(triples.tobytes(), np.array([[0, NAN, 1.75, 1.5]]))
    expected = write_bgen(tmp_path / "g.bgen", [record] * 2, compression=compression, layout=1)
    equal(read_genotypes(tmp_path / "g.bgen"), expected)


def test_a_ploidy_above_two_locks_only_its_variant(tmp_path):
    random = np.random.RandomState(3)
    records = [random_record(random, 3, ploidies=[2, 3, 1]), random_record(random, 3)]
    expected = write_bgen(tmp_path / "g.bgen", records)
    G = read_genotypes(tmp_path / "g.bgen")
    equal(G[:, 1], expected[:, 1:])
    with pytest.raises(InputError, match=r"g\.bgen: the variant 'rs1' has a sample of ploidy 3"):
        G.variant_stats()


def test_the_samples_of_a_bgen_file(tmp_path):
    path, listing = tmp_path / "g.bgen", tmp_path / "other.sample"
    small_bgen(path, 2)
    assert read_genotypes(path).samples.iid.tolist() == ["no_sample_file_1", "no_sample_file_2"]
    listing.write_text(
        "ID_1 ID_2 missing sex bmi site\n0 0 0 D P D\nf 007 0 male 21.5 01\nf b 0 NA -9 NA\n"
    )
    samples = read_genotypes(path, sample_file=listing).samples
    assert samples.iloc[0].tolist() == ["f", "007", "0", "0", 1, 21.5, "01"]
    assert samples.sex.iloc[1] == 0 and samples[["bmi", "site"]].iloc[1].isna().all()
    small_bgen(path, 2, ids=["b", "007"])
    assert read_genotypes(path).samples.iid.tolist() == ["b", "007"]
    listing.rename(tmp_path / "g.sample")
    with pytest.raises(InputError, match=r"g\.sample lists the samples .* in another order"):
        read_genotypes(path)
    small_bgen(path, 3)
    with pytest.raises(InputError, match=r"g\.sample has 2 samples, but .*g\.bgen has 3"):
        read_genotypes(path)
    listing.write_text("a\nb\nc\n")
    with pytest.raises(InputError, match=r"other\.sample is not a \.sample file"):
        read_genotypes(path, sample_file=listing)


def test_an_index_of_another_file_is_never_believed(tmp_path):
    path, index = tmp_path / "g.bgen", tmp_path / "g.bgen.bgi"
    small_bgen(path, index=True)
    os.utime(index, (0, 0))
    path.write_bytes(path.read_bytes().replace(b"rs3", b"rs9"))
    assert "rs9" in read_genotypes(path).variants.id.tolist()
    small_bgen(path, 12)
    with pytest.raises(InputError, match=r"index .*g\.bgen\.bgi does not describe"):
        read_genotypes(path)
    index.write_text("not a database, but long enough to be looked at as one")
    with pytest.raises(InputError, match=r"g\.bgen\.bgi is not a BGEN index"):
        read_genotypes(path)


VCF_LINES = {
    "1 5 a A C GT 0/0 0|1 1/1 ./.": [[0, 1, 2, NAN]],
    "1 6 . A C,GT GT 1/2 2|2 0/. 0/1": [[1, 0, NAN, 1], [1, 2, NAN, 0]],
    "1 7 c A . GT 0/0 0/0 . 0": [[0, 0, NAN, 0]],
    "1 8 d A C GT:DS 0/0:0.123 0/1 ./.:1.5 ./.:.": [[0.123, 1, 1.5, NAN]],
    "1 9 e A C,G DS 0.1,1.9 0,0 . 2,0": [[0.1, 0, NAN, 2], [1.9, 0, NAN, 0]],
    "X 5 f A C GT 1 0 0/1 .": [[2, 0, 1, NAN]],
    "X 6 g A C GT:DS 1:0.9 0:0.1 0/1:0.9 1": [[1.8, 0.2, 0.9, 2]],
    "X 7 i A C GT:DS .:0.45 ./.:0.45 0 .": [[0.9, 0.45, 0, NAN]],
    "2 7 j A C GT:DS .:1.45 0/0:. 0/1:. .": [[1.45, 0, 1, NAN]],
    "Y 5 h A C GT 1 0 . .": [[2, 0, NAN, NAN]],
}


def small_vcf(path):
    """In the form that the name asks for."""
    plain = write_vcf(path.with_name("plain.vcf"), list(VCF_LINES), "wxyz")
    if path.name == "gzip.vcf.gz":
        path.write_bytes(gzip.compress(plain.read_bytes()))
    elif path != plain:
        reader = cyvcf2.VCF(str(plain))
        writer = cyvcf2.Writer(str(path), reader, mode="wb" if path.suffix == ".bcf" else "wz")
        for record in reader:
            writer.write_record(record)
        writer.close()
    return np.vstack(list(VCF_LINES.values())).T


@pytest.mark.parametrize("name", ["plain.vcf", "gzip.vcf.gz", "g.vcf.gz", "g.bcf"])
def test_vcf_and_bcf(tmp_path, name):
    expected = small_vcf(tmp_path / name)
    G = read_genotypes(tmp_path / name)
    equal(G, expected)
    assert G.samples.index.tolist() == list("wxyz")
    assert G.variants.iloc[2].tolist() == ["1", ".", 0, 6, "GT", "A"]


def test_a_vcf_in_chunks_of_each_type(tmp_path, monkeypatch):
    monkeypatch.setattr("lsq.genomics.formats.vcf._CHUNK_ENTRIES", 4)
    columns = ["0 1", "2 .", "0.5 .", "1 0.001", "0.123456 .", "1 1", "2 0"]
    lines = [f"1 {k + 1} . A C DS {column}" for k, column in enumerate(columns)]
    G = read_genotypes(write_vcf(tmp_path / "g.vcf", lines, "ab"))
    expected = np.array([column.replace(" .", " nan").split() for column in columns], float).T
    close(G.to_numpy(), expected, 1e-8)
    close(G[::-1, [6, 3, 0, 3]].to_numpy(), expected[::-1, [6, 3, 0, 3]], 0)


def test_the_field_of_a_vcf_can_be_chosen(tmp_path):
    path = write_vcf(tmp_path / "g.vcf", ["1 5 a A C GT:DS 0/1:0.8"], "a")
    assert [read_genotypes(path, field=f).to_numpy()[0, 0] for f in ("GT", "DS")] == [1, 0.8]
    write_vcf(path, ["X 5 a A C DS 0.8"], "a")
    equal(read_genotypes(path, field="DS"), [[0.8]])
    with pytest.raises(InputError, match="has no GT field"):
        read_genotypes(path, field="GT")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 5 a A C GT 0/1/1 0/0", "1:5 has a sample of ploidy above 2"),
        ("1 5 a A C GT 0/2 0/0", "allele that ALT lacks"),
        ("1 5 a A C DS 2.5 0", "outside the range"),
        ("1 5 a A C DS -1 0", "outside the range"),
        ("1 5 a A C,G DS 1 0", "1 values of DS for 2 alleles"),
        ("X 5 a A C DS 1 0", 'pass field="DS"'),
        ("X 5 a A C GT:DS 1:2 0:0", "above 1 for a haploid call"),
        ("1 5 a A C GT 0/1 0/0 1/1", "names 2 samples, but has columns for 3"),
        ("1 5 a A C GT 0/1", "cut short or damaged"),
    ],
)
def test_what_a_vcf_cannot_hold(tmp_path, line, message, capfd):
    with pytest.raises(InputError, match=rf"g\.vcf.*{message}"):
        read_genotypes(write_vcf(tmp_path / "g.vcf", [line], "ab"))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "line", ["", "7", "7\tx\ta\tA\tC", "7\t5\ta\tA\tC\t.\t.\t.", "7\t5\ta\tA\tC\t.\t.\t.\tGT\t0/1"]
)
def test_a_damaged_line_on_an_undeclared_contig(tmp_path, line):
    path = write_vcf(tmp_path / "g.vcf", ["1 5 a A C GT 0/1 0/0"], "ab")
    path.write_text(path.read_text() + line + "\n")
    with pytest.raises(InputError, match=r"g\.vcf is cut short or damaged at record 2"):
        read_genotypes(path)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_vcf_that_declares_no_contigs(tmp_path, compress):
    path = write_vcf(tmp_path / "g.vcf", ["1 5 a A C GT 0/1 0/0", "2 5 b A C GT 1/1 0/1"], "ab")
    text = b"".join(line for line in path.read_bytes().splitlines(True) if b"contig" not in line)
    path.write_bytes(compress(text))
    equal(read_genotypes(path), [[1, 2], [0, 1]])
    path.write_bytes(compress(text.replace(b"1/1", b"x/1")))
    with pytest.raises(InputError, match="damaged at record 2"):
        read_genotypes(path)


def small_pgen(path):
    dosages = np.random.default_rng(0).integers(0, 9, (9, 5)) / 4
    dosages[2, 1] = NAN
    lsq.Genotypes.from_numpy(dosages).to_pgen(path)
    return dosages


def test_a_pgen_fileset_keeps_its_tables(tmp_path):
    samples = {"fid": "f", "iid": ["007", "b"], "sex": [2, 0], "pheno1": [NAN, 1.5], "Site": "x"}
    variants = {"chrom": "X", "cm": [0.5, 0.7], "effect_allele": "AT", "other_allele": "G"}
    G = lsq.Genotypes.from_numpy([[0.3, 2], [NAN, 1]], variants=variants, samples=samples)
    G.to_pgen(tmp_path / "g")
    back = read_genotypes(tmp_path / "g")
    close(back.to_numpy(), G.to_numpy(), 2**-16)
    assert back.variants.equals(G.variants) and back.samples.equals(G.samples)
    with pytest.raises(ValueError, match="read from"):
        back.to_pgen(tmp_path / "g.pgen")
    with pytest.raises(InputError, match=r"hard_calls\(\)"):
        back.to_plink(tmp_path / "g")
    assert not list(tmp_path.glob("*.b*"))
    back.hard_calls().to_plink(tmp_path / "g")
    equal(read_genotypes(tmp_path / "g.bed"), [[NAN, 2], [NAN, 1]])
    with pytest.raises(InputError, match="name one of them"):
        read_genotypes(tmp_path / "g")


@pytest.mark.parametrize("suffix", [".pvar", ".pvar.zst"])
def test_a_pgen_with_several_alleles_and_long_headers(tmp_path, suffix):
    with pgenlib.PgenWriter(bytes(tmp_path / "g.pgen"), 3, 2, allele_ct_limit=3) as writer:
        writer.append_alleles(np.array([0, 1, 1, 1, -9, -9], np.int32))
        writer.append_alleles(np.array([1, 2, 2, 2, 0, 1], np.int32), allele_ct=3)
    text = '##contig=<ID=a,note="b c">\n' * 300 + "#CHROM POS ID REF ALT QUAL INFO\n"
    text = (text + '1 5 a A C . x="1,2"\n1 6 b A G,TT 3 .\n').encode()
    frames = zstandard.compress(text[:99]) + zstandard.compress(text[99:])
    (tmp_path / f"g{suffix}").write_bytes(text if suffix == ".pvar" else frames)
    (tmp_path / "g.psam").write_text("# a note\n#IID SID SEX\n01 0 M\n02 0 NA\n03 0 2\n")
    G = read_genotypes(tmp_path / "g.pgen")
    equal(G, [[1, 1, 1], [2, 0, 2], [NAN, 1, 0]])
    assert G.variants.effect_allele.tolist() == ["C", "G", "TT"]
    assert G.samples.sex.to_dict() == {"01": 1, "02": 0, "03": 2}


def test_a_list_may_mix_formats(tmp_path):
    ids = [f"s{i + 1}" for i in range(9)]
    calls = lsq.Genotypes.from_numpy(np.random.default_rng(1).integers(0, 3, (9, 3)))
    calls.to_plink(tmp_path / "a")
    parts = [calls, small_bgen(tmp_path / "b.bgen", ids=ids), small_pgen(tmp_path / "c")]
    G = read_genotypes([tmp_path / "a", tmp_path / "b.bgen", tmp_path / "c.pgen"])
    equal(G, np.hstack(parts))
    equal(G[[4, 4, 0], ::-2], np.hstack(parts)[[4, 4, 0], ::-2])
    close(G._storage.loaded().to_array(), np.hstack(parts), 0)
    small_bgen(tmp_path / "b.bgen", ids=ids[::-1])
    with pytest.raises(InputError, match=r"b\.bgen does not list the samples of .*a\.fam"):
        read_genotypes([tmp_path / "a", tmp_path / "b.bgen"])
    with pytest.raises(InputError, match=r"b\.bgen has changed since it was read"):
        G.to_numpy()


WRITERS = {
    "zlib.bgen": lambda path: small_bgen(path, ids=list("abcdefghi")),
    "zstd.bgen": lambda path: small_bgen(path, compression=2, index=True),
    "raw.bgen": lambda path: small_bgen(path, compression=0),
    "g.pgen": small_pgen,
    "g.vcf.gz": small_vcf,
    "gzip.vcf.gz": small_vcf,
    "g.bcf": small_vcf,
    "plain.vcf": small_vcf,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_is_cut_anywhere_is_named(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    data = path.read_bytes()
    for size in {*range(0, len(data), 5), len(data) - 1, len(data) - 28}:
        if name != "plain.vcf" or data[size - 1 : size] != b"\n":  # whole lines are a whole file
            path.write_bytes(data[:size])
            with pytest.raises(InputError, match=name):
                read_genotypes(path)


@pytest.mark.parametrize("name", ["zlib.bgen", "zstd.bgen", "raw.bgen", "g.pgen"])
def test_a_huge_size_in_any_field_is_refused_or_harmless(tmp_path, name):
    path = tmp_path / name
    shape = WRITERS[name](path).shape
    data, refused = path.read_bytes(), []
    for at in range(min(len(data) - 4, 130 if "bgen" in name else 8)):
        path.write_bytes(data[:at] + struct.pack("<I", 2**31 - 9) + data[at + 4 :])
        try:
            assert read_genotypes(path).to_numpy().shape == shape
        except InputError as error:
            assert name in str(error)
            refused.append(at)
    assert {*refused} >= ({0, 4, 8, 12} if "bgen" in name else {3, 7})


@pytest.mark.search
@pytest.mark.parametrize("seed", search_seeds(40, 2))
@pytest.mark.parametrize(
    "name", ["zlib.bgen", "zstd.bgen", "raw.bgen", "g.pvar", "g.psam", "plain.vcf"]
)
def test_mutated_files_give_dosages_or_an_input_error(tmp_path, name, seed):
    path, random = tmp_path / name, np.random.default_rng(seed)
    WRITERS.get(name, small_pgen)(path)
    data = np.frombuffer(path.read_bytes(), np.uint8)
    for _ in range(25):
        mutated = data.copy()
        mutated[random.integers(len(data), size=2)] = random.choice([0, 1, 9, 10, 44, 48, 255], 2)
        path.write_bytes(mutated)
        with suppress(InputError):
            values = read_genotypes(path).to_numpy()
            assert not ((values < 0) | (values > 2)).any()


def test_impossible_probabilities_are_refused(tmp_path):
    data, dosages = record_of(np.array([0, 255]))
    write_bgen(tmp_path / "g.bgen", [Record(data[:-2] + b"\x80\x80", dosages)])
    with pytest.raises(InputError, match=r"'rs1' is damaged: .* sum to more than 1"):
        read_genotypes(tmp_path / "g.bgen").to_numpy()


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("g.pgen", "pgenlib"),
        ("zlib.bgen", "deflate"),
        ("zstd.bgen", "zstandard"),
        ("g.bcf", "cyvcf2"),
    ],
)
def test_a_missing_reader_gives_the_install_command(tmp_path, monkeypatch, name, module):
    WRITERS[name](tmp_path / name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r"pip install 'lsq-core\[formats\]'"):
        read_genotypes(tmp_path / name)


@pytest.mark.parametrize(
    ("kind", "bits"),
    [*((f"{b}bits", b) for b in (1, 3, 8, 16, 32)), ("16bits.zstd", 16), ("v11", 14)],
)
def test_the_reference_bgen_files(kind, bits):
    path = reference_file(f"formats/bgen/example.{kind}.bgen")
    G = read_genotypes(path, sample_file=path.with_name("example.sample"))
    assert G.samples.index[[0, -1]].tolist() == ["sample_001", "sample_500"]
    text = np.loadtxt(path.with_name("example.first40.gen.gz"), str)
    assert G.variants.id[:40].tolist() == text[:, 2].tolist()
    assert G.variants.effect_allele[:40].tolist() == text[:, 5].tolist()
    triples = text[:, 6:].astype(float).reshape(40, 500, 3).T
    expected = (triples[1] + 2 * triples[2]) / np.where(triples.any(0), triples.sum(0), NAN)
    close(G[:, :40].to_numpy(), expected, 1 / (2**bits - 1) + 1e-6)
    with bgen.BgenReader(path) as reader:
        probabilities = np.array([variant.probabilities for variant in reader])
    close(G.to_numpy(), (probabilities @ [0, 1, 2]).T, 1e-4 if kind == "v11" else 1e-6)


def vcf_text(path):
    """The dosages of each line by plain string handling, or None for a ploidy above two."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        rows = [line.split() for line in file if not line.startswith("#")]
    for row in rows:
        fields = np.array([field.split(":")[0] for field in row[9:]])
        distinct, places = np.unique(fields, return_inverse=True)
        calls = [field.replace("|", "/").split("/") for field in distinct]
        for allele in range(1, row[4].count(",") + 2):
            if row[8] == "DS":
                yield fields.astype(float)
            elif max(map(len, calls)) > 2:
                yield None
            else:
                copies = [NAN if "." in c else c.count(str(allele)) * 2 / len(c) for c in calls]
                yield np.array(copies)[places]


def test_the_reference_files_of_haplotypes_and_odd_records():
    folder = reference_file("formats/bgen")
    haplotypes = np.loadtxt(folder / "haplotypes.haps", int, usecols=range(6, 14))
    equal(read_genotypes(folder / "haplotypes.bgen"), haplotypes.reshape(4, 4, 2).sum(axis=2).T)
    G = read_genotypes(folder / "complex.bgen")
    for j, expected in zip(range(G.shape[1]), vcf_text(folder / "complex.vcf"), strict=True):
        if expected is None:
            with pytest.raises(InputError, match="ploidy"):
                G[:, j].to_numpy()
        else:
            equal(G[:, j], expected[:, None])
    with pytest.raises(InputError, match="ploidy"):
        read_genotypes(folder / "complex.vcf")


def test_the_reference_vcf_files():
    paths = sorted(reference_file("formats/vcf").iterdir())
    assert len(paths) >= 4
    for path in paths:
        equal(read_genotypes(path), np.column_stack(list(vcf_text(path))))


@pytest.mark.parametrize("name", ["example.pgen", "example.bgen", "example_3chr_zstd.bgen"])
def test_the_reference_cohort_equals_its_bed_file(name):
    G = read_genotypes(reference_file(f"formats/regenie/{name}"))
    bed = lsq.read_plink(reference_file(f"plink/regenie/{name[:-5].removesuffix('_zstd')}.bed"))
    assert G.variants.id.equals(bed.variants.id)
    same = (G.variants.effect_allele == bed.variants.effect_allele).to_numpy()
    equal(G, np.where(same, bed, 2 - bed.to_numpy()))
