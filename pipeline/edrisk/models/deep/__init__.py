"""Keras on JAX. Nothing else imports either, and this package is imported only when a network is fitted or run."""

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
