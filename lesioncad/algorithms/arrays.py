"""Array type aliases of the algorithms, which do not depend on `lesioncad.images`."""

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating]
BoolArray = NDArray[np.bool_]
