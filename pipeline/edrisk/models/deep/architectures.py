"""The networks. Each maps a row of numbers, followed by any category codes, to one log-odds.

A stored model holds only weights. To change a layer or a size here, add an architecture under a new name.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
from keras import layers, ops

Tensor = Any
# `Compiled.initial_state` draws the weights that are left at zero here, so that one built network serves every seed.
Dense = partial(layers.Dense, kernel_initializer="zeros")
Conv = partial(layers.Conv1D, kernel_size=3, padding="same", activation="relu", kernel_initializer="zeros")
MOST_CODES = 16
EMBEDDING_SIZE = 4
LSTM_STEPS, CNN_STEPS = 8, 16
MAPS_PER_RULE = 4


def _head(features: Tensor, *sizes: int) -> Tensor:
    for size in sizes:
        features = Dense(size, activation="relu")(features)
    return Dense(1)(features)


def _pooled(maps: Tensor) -> Tensor:
    """Max pooling in pairs. MaxPooling1D gives the same, with a gradient that is slow on a CPU."""
    _, length, n_maps = maps.shape
    return ops.max(layers.Reshape((length // 2, 2, n_maps))(maps), axis=2)


def _sequence(numbers: Tensor, steps: int) -> Tensor:
    """The columns in order, wrapping round into further channels, so that a wide table takes no more steps."""
    return ops.transpose(layers.Reshape((-1, steps))(numbers), (0, 2, 1))


def mlp(numbers: Tensor, codes: Tensor) -> Tensor:
    """Dense layers of 64 and 32 units."""
    return _head(numbers, 64, 32)


def cnn(numbers: Tensor, codes: Tensor) -> Tensor:
    """One convolution, max pooling and a dense layer. The width must be a multiple of `CNN_STEPS`."""
    maps = Conv(16)(_sequence(numbers, CNN_STEPS))
    return _head(layers.Flatten()(_pooled(maps)), 32)


def lstm(numbers: Tensor, codes: Tensor) -> Tensor:
    """One LSTM, all of whose states feed the output. The width must be a multiple of `LSTM_STEPS`."""
    steps = _sequence(numbers, LSTM_STEPS)
    states = layers.LSTM(16, return_sequences=True, kernel_initializer="zeros", recurrent_initializer="zeros")(steps)
    return _head(layers.Flatten()(states))


def embedded(numbers: Tensor, codes: Tensor) -> Tensor:
    """As `mlp`, on the numbers and an embedding of each code. Codes must be below `MOST_CODES`."""
    if not (n_variables := codes.shape[1]):
        return mlp(numbers, codes)
    # Each variable has a stretch of the one table to itself.
    rows = ops.cast(codes, "int32") + MOST_CODES * ops.arange(n_variables)
    vectors = layers.Embedding(MOST_CODES * n_variables, EMBEDDING_SIZE, embeddings_initializer="zeros")(rows)
    return _head(layers.Concatenate()([numbers, layers.Flatten()(vectors)]), 64, 32)


class RuleStrengths(layers.Layer):
    """Four rules per variable: it is low or high, and so is the next one. Memberships are sigmoids; AND multiplies."""

    def build(self, shape: tuple[int, int]) -> None:
        """Add each variable's slopes and centres, which are learned."""
        # Per variable, for "low" and "high".
        self.slopes = self.add_weight(name="slopes", shape=(shape[1], 2), initializer=_constant([-1.0, 1.0]))
        self.centres = self.add_weight(name="centres", shape=(shape[1], 2), initializer=_constant([0.5, -0.5]))

    def call(self, numbers: Tensor) -> Tensor:
        """The strengths, as row × variable × rule."""
        own = ops.sigmoid(self.slopes * (numbers[:, :, None] - self.centres))
        following = ops.roll(own, -1, axis=1)
        return ops.reshape(own[:, :, :, None] * following[:, :, None, :], (-1, numbers.shape[1], 4))


def _constant(values: list[float]) -> Callable[..., Tensor]:
    return lambda shape, dtype: ops.broadcast_to(ops.array(values, dtype), shape)


def centroid(strengths: Tensor, centres: Tensor) -> Tensor:
    """Defuzzify: each row's mean of the rules' centres, weighted by their strengths."""
    return ops.sum(strengths * centres, axis=1, keepdims=True) / ops.sum(strengths, axis=1, keepdims=True)


def fuzzy_cnn(numbers: Tensor, codes: Tensor) -> Tensor:
    """Each rule's strength weights its own feature maps, and then its centre, which the dense layers place."""
    strengths = RuleStrengths()(numbers)
    maps = Conv(4 * MAPS_PER_RULE)(ops.expand_dims(numbers, -1)) * ops.tile(strengths, (1, 1, MAPS_PER_RULE))
    hidden = Dense(32, activation="relu")(layers.Flatten()(_pooled(maps)))
    strengths = layers.Flatten()(strengths)
    return centroid(strengths, Dense(strengths.shape[1])(hidden))


ARCHITECTURES = {each.__name__: each for each in (mlp, cnn, lstm, embedded, fuzzy_cnn)}


def build(architecture: str, n_numbers: int, n_codes: int) -> keras.Model:
    """An untrained model of one of `ARCHITECTURES`, whose input is the numbers followed by the codes."""
    row = keras.Input((n_numbers + n_codes,))
    return keras.Model(row, ARCHITECTURES[architecture](row[:, :n_numbers], row[:, n_numbers:]))
