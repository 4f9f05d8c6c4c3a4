"""The networks, in Keras on JAX.

`compiled` receives an architecture's name and widths, and hands on a `Compiled` network, which trains and runs a vector
of weights on NumPy rows. Nothing else imports Keras or JAX, and this package is imported only when a network is fitted
or run. Importing it sets both to the CPU, and raises EdriskError if Keras already has another backend.
"""

import os
from pathlib import Path

from edrisk.core.errors import EdriskError

# Keras reads its settings once, on import. Its home is this folder, so ~/.keras is neither read nor written.
os.environ.update(
    KERAS_HOME=str(Path(__file__).parent), KERAS_BACKEND="jax", KERAS_NNX_ENABLED="false", KERAS_X64_MODE="off"
)
# The networks are too small to gain from a GPU, and its sums would not be repeatable.
os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import keras

if keras.backend.backend() != "jax":
    raise EdriskError("This process has already imported Keras with another backend. Set KERAS_BACKEND=jax before it.")
# A step takes less time than handing it to another thread would.
jax.config.update("jax_cpu_enable_async_dispatch", False)
