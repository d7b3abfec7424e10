"""What the training rows were like, kept in the model for `drift` to compare with."""

import numpy as np

from snapstream.model.parts import Profile
from snapstream.model.rows import Rows, dense
from trainer.numerics.geometry import main_axis
from trainer.numerics.rows import sample_rows


def profile_of(scaled: Rows, rng: np.random.Generator) -> Profile:
    rows = scaled[sample_rows(scaled.shape[0], 1000, rng)]
    products = dense(rows @ rows.T).astype(np.float64)
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    trace = max(products.diagonal().mean(), 0)
    np.fill_diagonal(products, 0)
    spread = trace, np.sqrt(np.square(products).mean()), np.var(rows @ main_axis(rows, rng))
    mean = scaled.sum(axis=0, dtype=np.float64) / scaled.shape[0]
    return Profile(mean.astype(np.float32), np.array(spread, np.float32), scaled.shape[0])
