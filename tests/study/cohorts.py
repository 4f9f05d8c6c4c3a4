import numpy as np
import polars as pl
from scipy.special import expit


def drawn(n, seed, shift=0.0, weight=1.2):
    """Patients whose log-odds rise by `weight` per SD of pressure, and by 1.5 for pain of code 4."""
    random = np.random.default_rng(seed)
    pressure, pain = random.normal(size=n), random.integers(1, 5, n)
    return pl.DataFrame(
        {
            "Age": random.integers(30, 90, n),
            "sex": random.choice(["male", "female"], n),
            "pressure": (130 + 15 * pressure).round(1),
            "cholesterol": random.integers(150, 300, n),
            "pain": pain,
            "died": (random.random(n) < expit(weight * pressure + 1.5 * (pain == 4) - 1 + shift)).astype(int),
        }
    )
