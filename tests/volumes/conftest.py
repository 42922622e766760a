import numpy as np
import pytest
from scipy import ndimage


@pytest.fixture(scope="session")
def core():
    """A noisy volume with a quarter of pores, under light that rises along x, and where its pores are."""
    rng = np.random.default_rng(0)
    field = ndimage.gaussian_filter(rng.normal(size=(40, 48, 64)), 3)
    pores = field < np.quantile(field, 0.25)
    image = np.where(pores, 400, 1000) * np.linspace(0.8, 1.2, 64) + rng.normal(0, 30, pores.shape)
    return image.astype(np.uint16), pores
