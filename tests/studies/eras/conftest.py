import numpy as np
import pandas as pd
import polars as pl
import pytest

from nextrow.studies.eras.synthetic import Tournament


@pytest.fixture(scope="session")
def draw():
    """A small synthetic tournament as one pandas frame, with a column `shifted` of the truth."""

    def drawn(**settings):
        tournament = Tournament(**{"eras": 16, "validation_eras": 12, "rows": 100} | settings)
        eras = range(1, tournament.eras + tournament.validation_eras + 9)
        frames, shifted = zip(*map(tournament.draw, eras), strict=True)
        return pl.concat(frames).to_pandas().assign(shifted=np.concatenate(shifted))

    return drawn


@pytest.fixture
def few():
    """Two training rows, and one each of validation, test and live."""
    return pd.DataFrame(
        {
            "id": ["007", "1e3", "0a", "10", "02"],
            "era": ["era10", "era2", "era11", "eraX", "eraX"],
            "data_type": ["train", "train", "validation", "test", "live"],
            "feature10": [0.5, 0.25, 0.75, 0.5, 0.125],
            "feature2": [0.1, 0.2, 0.3, 0.4, 0.5],
            "target": [1, 0, 1, None, None],
        }
    )
