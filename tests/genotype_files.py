"""Writers of BGEN and VCF files for the tests. They share no code with the readers."""

import sqlite3
import struct
import zlib
from contextlib import closing
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np


class Record(NamedTuple):
    """A BGEN variant's decompressed probabilities, and each alternative allele's true dosages."""

    data: bytes
    dosages: np.ndarray


def random_record(random, n, bits=8, alleles=2, phased=False, ploidies=2, missing=0.05):
    """Layout 2. Uses only `randint` and `rand`, so a legacy generator gives a frozen stream."""
    certain = 2**bits - 1
    ploidies = np.broadcast_to(ploidies, n)
    absent = random.rand(n) < missing
    values, dosages = [], np.zeros((alleles, n))
    for i, ploidy in enumerate(ploidies):
        genotypes = sorted(
            combinations_with_replacement(range(alleles), ploidy), key=lambda pair: pair[::-1]
        )
        for outcomes in [[(a,) for a in range(alleles)]] * ploidy if phased else [genotypes]:
            cuts = np.sort(random.randint(0, certain + 1, len(outcomes) - 1, dtype=np.int64))
            shares = np.diff([0, *cuts, certain])
            values += [0 if absent[i] else int(share) for share in shares[:-1]]
            for outcome, share in zip(outcomes, shares, strict=True):
                for allele in outcome:
                    dosages[allele, i] += share * 2 / ploidy
    dosages[:, absent] = np.nan
    packed = sum(value << (bits * k) for k, value in enumerate(values))
    data = struct.pack("<IHBB", n, alleles, ploidies.min(), ploidies.max())
    data += bytes((ploidies + 128 * absent).tolist()) + bytes([phased, bits])
    data += packed.to_bytes(-(-bits * len(values) // 8), "little")
    return Record(data, dosages[1:] / certain)


def record_of(numerators):
    """Eight bits, from one variant's dosages times 255, with −1 for a missing one."""
    n, known = len(numerators), np.maximum(numerators, 0)
    pairs = np.column_stack([np.maximum(255 - known, 0), 255 - np.abs(known - 255)])
    data = struct.pack("<IHBB", n, 2, 2, 2) + (2 + 128 * (numerators < 0)).astype("u1").tobytes()
    data += bytes([0, 8]) + (pairs * (numerators >= 0)[:, None]).astype("u1").tobytes()
    return Record(data, np.where(numerators < 0, np.nan, numerators / 255)[None])


def _counted(text, kind="H"):
    return struct.pack("<" + kind, len(text.encode())) + text.encode()


def write_bgen(path, records, ids=None, compression=1, layout=2, chrom="1", index=False):
    """Returns the dosages, samples × variants. The variants are rs1, rs2, … at 10, 20, …."""
    n = records[0].dosages.shape[1]
    names = b"" if ids is None else b"".join(map(_counted, ids))
    names = names and struct.pack("<II", len(names) + 8, n) + names
    flags = compression | layout << 2 | bool(names) << 31
    parts = [struct.pack("<4I4sI", 20 + len(names), 20, len(records), n, b"bgen", flags) + names]
    rows, offset = [], len(parts[0])
    for k, (data, dosages) in enumerate(records, start=1):
        alleles = ["A", "C", "G", "T", "AT" * 200][: len(dosages) + 1]
        part = struct.pack("<I", n) if layout == 1 else b""
        part += b"".join(map(_counted, [f"own{k}", f"rs{k}", chrom])) + struct.pack("<I", 10 * k)
        part += struct.pack("<H", len(alleles)) if layout == 2 else b""
        part += b"".join(_counted(allele, "I") for allele in alleles)
        body = zlib.compress(data) if compression == 1 else data
        if compression == 2:
            import zstandard

            body = zstandard.compress(data)
        if compression and layout == 2:
            body = struct.pack("<I", len(data)) + body
        part += (struct.pack("<I", len(body)) if compression or layout == 2 else b"") + body
        rows.append((chrom, 10 * k, f"rs{k}", len(alleles), *alleles[:2], offset, len(part)))
        parts.append(part)
        offset += len(part)
    path.write_bytes(b"".join(parts))
    if index:
        with closing(sqlite3.connect(f"{path}.bgi")) as database, database:
            database.execute(
                "CREATE TABLE Variant (chromosome, position, rsid, number_of_alleles, allele1, "
                "allele2, file_start_position, size_in_bytes)"
            )
            database.executemany("INSERT INTO Variant VALUES (?,?,?,?,?,?,?,?)", rows[::-1])
    return np.vstack([record.dosages for record in records]).T


def write_vcf(path, lines, ids):
    """Each line gives CHROM, POS, ID, REF, ALT, FORMAT and the samples, apart by spaces."""
    header = [
        "##fileformat=VCFv4.3",
        *(f"##contig=<ID={name}>" for name in dict.fromkeys(line.split()[0] for line in lines)),
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        '##FORMAT=<ID=DS,Number=A,Type=Float,Description="Dosage">',
        "\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *ids]),
    ]
    rows = ["\t".join([*row[:5], ".", ".", ".", *row[5:]]) for row in map(str.split, lines)]
    path.write_text("\n".join(header + rows) + "\n")
    return path
