"""The file of a whole-genome model: a NumPy .npz archive with a JSON header, and no pickle."""

from __future__ import annotations

import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lsq.genomics.polygenic.trait import FittedTrait
from lsq.inputs.formula.covariates import coded_covariates
from lsq.inputs.formula.model_frame import FormulaSchema, Table
from lsq.inputs.schema import MatrixSchema, Schema
from lsq.runtime.errors import InputError
from lsq.runtime.files import drafts_of

_FORMAT = "lsq polygenic model"
_VERSION = 1


class Contents(NamedTuple):
    """All that a model holds."""

    traits: list[FittedTrait]
    samples: pd.DataFrame  # fid and iid
    variants: pd.DataFrame  # those in the model
    variants_left_out: dict[str, int]  # by reason
    groups: dict[str, int]  # each chromosome's row of the offsets
    covariates: Schema | None


def write_contents(contents: Contents, path: Path) -> None:
    arrays: dict[str, Any] = {}
    traits: list[dict[str, Any]] = [{} for _ in contents.traits]
    for k, trait in enumerate(contents.traits):
        for field, value in trait._asdict().items():
            if isinstance(value, np.ndarray):
                arrays[f"{k}/{field}"] = value
            else:
                traits[k][field] = value
    header = {
        "format": _FORMAT,
        "version": _VERSION,
        "traits": traits,
        "samples": contents.samples.to_dict("list"),
        "variants": contents.variants.to_dict("list"),
        "variants_left_out": contents.variants_left_out,
        "groups": contents.groups,
        "covariates": _describe_covariates(contents.covariates),
    }
    text = json.dumps(header, default=str).encode()
    with drafts_of([path]) as (draft,), draft.open("wb") as file:
        np.savez(file, header=np.frombuffer(text, np.uint8), **arrays)


def read_contents(path: Path) -> Contents:
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                header = json.loads(archive["header"].tobytes())
                if (header["format"], header["version"]) == (_FORMAT, _VERSION):
                    return _contents(header, archive)
        except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{path} is not a model that PolygenicFit.save wrote, or it is damaged: {error}"
            ) from None
    raise InputError(
        f"{path} is version {header['version']} of the {header['format']}, but this lsq reads "
        f"version {_VERSION} of the {_FORMAT}; upgrade lsq"
    )


def _contents(header: dict[str, Any], archive: Any) -> Contents:
    traits = []
    for k, plain in enumerate(header["traits"]):
        arrays = {field: archive[f"{k}/{field}"] for field in FittedTrait._fields - plain.keys()}
        traits.append(FittedTrait(**plain, **arrays))
    return Contents(
        traits,
        pd.DataFrame(header["samples"]),
        pd.DataFrame(header["variants"]),
        header["variants_left_out"],
        header["groups"],
        _covariate_schema(header["covariates"]),
    )


def _describe_covariates(schema: Schema | None) -> Any:
    """The number of columns of a matrix, or for a frame each column's levels, if it has any."""
    if not isinstance(schema, FormulaSchema):
        return None if schema is None else len(schema.names())
    codings = [coding for (coding,) in schema.layout.codings]
    return {c.variable: None if c.levels is None else c.levels.tolist() for c in codings}


def _covariate_schema(description: Any) -> Schema | None:
    if not isinstance(description, dict):
        return None if description is None else MatrixSchema(description, None, "covariate")
    # A small frame that has every level is coded as the original was.
    rows = np.arange(max((len(levels or [0]) for levels in description.values()), default=1))
    columns = {
        name: rows * 1.0
        if levels is None
        else pd.Categorical.from_codes(rows % len(levels), levels)
        for name, levels in description.items()
    }
    table = Table(pd.DataFrame(columns, rows), "covariates")
    terms = [(table.declare(name, True),) for name in columns]
    return coded_covariates(table, terms, table.evaluate(table.variables.values(), True)).schema
