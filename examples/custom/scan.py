import numpy as np


def expected(x):
    return np.cumsum(x, dtype=np.uint32)
