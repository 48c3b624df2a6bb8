import numpy as np
import pytest

from nextrow.studies.allocation import EntityPanel, Options, make_contest, read_panel


@pytest.fixture(scope="session")
def contest():
    """A small training frame, test frame and truth. Copy a frame before changing it."""
    return make_contest(n_entities=40)


@pytest.fixture(scope="session")
def panel(contest):
    return read_panel(*contest[:2])


@pytest.fixture(scope="session")
def learner():
    return Options(learner={"kind": "lightgbm", "rounds": 10}).learner


@pytest.fixture(scope="session")
def panel_of():
    """Makes a panel whose test rows are the gaps in its labels."""

    def make(labels, features=None):
        labels = np.array(labels, float)
        features = np.zeros((*labels.shape, 0)) if features is None else features
        names, everywhere = map(np.arange, labels.shape), np.ones(labels.shape, bool)
        test = np.nonzero(np.isnan(labels))
        return EntityPanel(
            *names, labels, features.astype(np.float32), everywhere, ~everywhere, test
        )

    return make
