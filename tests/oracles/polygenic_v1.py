"""Wrote polygenic_v1.lsq, which every later version must still read. Do not run it again."""

from pathlib import Path

import numpy as np
import pandas as pd

import lsq

HERE = Path(__file__).parent

if __name__ == "__main__":
    G, traits, C, _ = lsq.datasets.simulate_cohort(
        120, 60, chromosomes=3, covariates=1, heritability=0.8, prevalence=0.3
    )
    C = C.assign(site=np.resize(["north", "east", "west"], len(G)))
    model = lsq.polygenic(G, traits, covariates=C)
    model.save(HERE / "polygenic_v1.lsq")
    hits = lsq.scan(G, traits, covariates=C, polygenic=model)
    pd.Series(
        {
            "calls": [
                "".join(map(str, row)) for row in np.nan_to_num(G.to_numpy(), nan=3).astype(int)
            ],
            "variants": G.variants.to_dict("list"),
            "samples": G.samples[["fid", "iid"]].to_dict("list"),
            "traits": traits.to_dict("list"),
            "covariates": C.to_dict("list"),
            "heritability": model.heritability,
            "predictions": model.predict(G, covariates=C),
            "t": hits.t.to_numpy(),
        }
    ).to_json(HERE / "polygenic_v1.json", double_precision=10)
