"""Generated additive models. `python mgcv_data.py FOLDER` writes them for mgcv.R."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

COUNT = 50


def generated(seed):
    """A formula and its data, with weak or absent effects, so that p is seldom near 0."""
    random = np.random.RandomState(seed)  # NumPy keeps this generator's stream fixed
    n = random.randint(100, 600)
    data = pd.DataFrame({"g": random.choice(list("abc"), n), "x": random.standard_normal(n)})
    data["w"] = random.lognormal(0, 0.7, n) if seed % 3 == 0 else 1.0
    y = 0.5 * data.x + (data.g == "b") + random.standard_normal(n) / np.sqrt(data.w)
    terms = [random.choice(["x", "x + g", "g", "0 + x + g"])]
    for j in range(random.randint(1, 4)):
        unit = random.beta(*random.uniform(1, 2.5, 2), n)
        if random.rand() < 0.3:
            unit = np.round(unit * 30) / 30
        effect = np.sin(random.uniform(1, 9) * unit + random.uniform(0, 6))
        y += random.choice([0, 3, 5, 7]) / np.sqrt(n) * effect
        data[f"z{j}"] = random.choice([0, 2000]) + random.choice([-50, 1, 10]) * unit
        terms.append(f"s(z{j}, k = {random.choice([5, 8, 10, 14])})")
    return "y ~ " + " + ".join(terms), data.assign(y=y)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    models = [generated(seed) for seed in range(COUNT)]
    (folder / "generated-formulas.txt").write_text("".join(f"{text}\n" for text, _ in models))
    for seed, (_, data) in enumerate(models):
        data.to_csv(folder / f"generated-{seed}.csv", index=False)
