"""A Keras network and its optimizer as pure functions of one weight vector.

Compiling takes longer than a small fit. So batches have a fixed size, and every fit of one shape, in any thread, shares
one compiled step.
"""

from collections.abc import Callable
from functools import cache
from threading import RLock
from typing import Any

import jax
import keras
import numpy as np

from edrisk.models.deep.architectures import Tensor, build

SCORED_AT_ONCE = 256
LEARNING_RATE, WEIGHT_DECAY = 0.003, 0.1
_DRAWN = ("kernel", "recurrent_kernel", "embeddings")
# Fits run side by side, so each keeps to one core.
_OPTIONS: dict[str, str | bool] = {"xla_cpu_multi_thread_eigen": False}
# Keras layers are not safe to build or trace from two threads.
_LOCK = RLock()

# The weights, and the optimizer's variables.
State = tuple[Tensor, list[Tensor]]


class Compiled:
    """One architecture at one width. The caller holds the weights, so fits and threads can share it."""

    batch = 64

    def __init__(self, architecture: str, n_numbers: int, n_codes: int) -> None:
        self._model = build(architecture, n_numbers, n_codes)
        self._width = n_numbers + n_codes
        self._variables = self._model.trainable_variables
        self._fixed = [each.value for each in self._model.non_trainable_variables]
        self._ends = np.cumsum([np.prod(each.shape) for each in self._variables]).tolist()
        self._optimizer = keras.optimizers.Adam(LEARNING_RATE, weight_decay=WEIGHT_DECAY)
        self._optimizer.build([keras.Variable(np.zeros(self._ends[-1], np.float32))])
        self._functions: dict[str, Callable[..., Any]] = {}

    def initial_state(self, random: np.random.Generator) -> State:
        """The state before training: Glorot-uniform matrices, and everything else as its layer says."""

        def start(variable: keras.Variable) -> np.ndarray:
            if variable.name not in _DRAWN:
                return variable.numpy().ravel()
            limit = np.sqrt(6 / (np.prod(variable.shape[:-1]) + variable.shape[-1]))
            return random.uniform(-limit, limit, np.prod(variable.shape))

        weights = np.concatenate([start(each) for each in self._variables], dtype=np.float32)
        return weights, [each.value for each in self._optimizer.variables]

    def train_epoch(self, state: State, rows: np.ndarray, y: np.ndarray, prior: float) -> State:
        """The state after a step on each batch. The rows must fill whole batches.

        The network learns what to add to `prior` to get the log-odds.
        """
        for start in range(0, len(y), self.batch):
            batch = slice(start, start + self.batch)
            state = self._run(self._step, state, rows[batch], y[batch], np.float32(prior))
        return state

    def outputs(self, weights: Tensor, rows: np.ndarray) -> np.ndarray:
        """What the network adds to the prior log-odds, for any number of rows."""
        padded = np.pad(rows, ((0, -len(rows) % SCORED_AT_ONCE), (0, 0)))
        weights = jax.device_put(weights)
        parts = [self._run(self._forward, weights, part) for part in padded.reshape(-1, SCORED_AT_ONCE, self._width)]
        return np.concatenate([np.zeros(0), *map(np.asarray, parts)])[: len(rows)]

    def _run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        name = function.__name__
        if name not in self._functions:
            with _LOCK:
                if name not in self._functions:
                    self._functions[name] = jax.jit(function).lower(*arguments).compile(_OPTIONS)
        return self._functions[name](*arguments)

    def _forward(self, weights: Tensor, rows: Tensor) -> Tensor:
        parts = zip(keras.ops.split(weights, self._ends[:-1]), self._variables, strict=True)
        shaped = [part.reshape(variable.shape) for part, variable in parts]
        return self._model.stateless_call(shaped, self._fixed, rows)[0][:, 0]

    def _step(self, state: State, rows: Tensor, y: Tensor, prior: Tensor) -> State:
        def loss(weights: Tensor) -> Tensor:
            return keras.ops.binary_crossentropy(y, self._forward(weights, rows) + prior, from_logits=True).mean()

        weights, moments = state
        (weights,), moments = self._optimizer.stateless_apply(moments, [jax.grad(loss)(weights)], [weights])
        return weights, moments


_built = cache(Compiled)


def compiled(architecture: str, n_numbers: int, n_codes: int) -> Compiled:
    """The process's one network of this shape, built on first use."""
    with _LOCK:
        return _built(architecture, n_numbers, n_codes)
