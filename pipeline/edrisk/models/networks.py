"""What the neural models share, and the three plain ones. Keras is imported only when one is fitted or run."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np
import polars as pl
from typing_extensions import override

from edrisk.core.errors import EdriskError
from edrisk.features.inputs import Inputs
from edrisk.models.folds import patient_folds
from edrisk.models.matrix_model import MatrixModel
from edrisk.models.network_training import fold_data, train
from edrisk.settings.model_names import require_available

if TYPE_CHECKING:
    from edrisk.models.deep.compiled import Compiled

N_FOLDS = 5
# Up to this many rows, one network would waste a fifth of them and stop at a chance epoch, so five are averaged.
MOST_FOR_AN_ENSEMBLE = 10_000
MOST_TO_OVERSAMPLE = 2_000
NARROWEST = 16


def padded_width(width: int) -> int:
    """The next power of two, at least `NARROWEST`; 0 stays 0. Folds of similar width then share a compiled network."""
    return max(NARROWEST, 1 << (width - 1).bit_length()) if width else 0


class Network(MatrixModel):
    """The mean of one or five copies of `architecture`, each stopped early on patients that it did not learn from.

    Scoring raises EdriskError if Keras is missing, or no longer gives the outputs that it gave in training.
    """

    fewest_patients = N_FOLDS
    architecture: ClassVar[str]
    is_always_an_ensemble: ClassVar[bool] = False
    oversamples_small_sets: ClassVar[bool] = False

    @override
    def loss_curves(self) -> dict[str, list[float]]:
        return self.curves_

    @property
    def _n_codes(self) -> int:
        """How many of the matrix's last columns are category codes."""
        return 0

    @override
    def _fit(self, inputs: Inputs, y: np.ndarray) -> None:
        matrix = self._matrix(inputs)
        self.n_numbers_ = matrix.shape[1] - self._n_codes
        padded, folds = self._padded(matrix), patient_folds(inputs.snapshots.patients, y, N_FOLDS, self.seed)
        copies = N_FOLDS if self.is_always_an_ensemble or len(y) <= MOST_FOR_AN_ENSEMBLE else 1
        oversample = self.oversamples_small_sets and len(y) <= MOST_TO_OVERSAMPLE
        fold_sets = [fold_data(padded, y, folds == fold, oversample, self.seed) for fold in range(copies)]
        weights, self.curves_ = train(self._network(), fold_sets, self.n_numbers_, y, self.seed)
        self.weights_ = pl.DataFrame({f"network {number}": each for number, each in enumerate(weights, 1)})
        self.probe_ = self._probe()

    @override
    def _log_odds_ratio(self, matrix: np.ndarray) -> np.ndarray:
        # Weights are stored without names, so a Keras that laid them out otherwise would give plausible wrong risks.
        if not np.allclose(self._probe(), self.probe_, atol=1e-3):
            raise EdriskError(
                f"The stored model {self.stored_as} no longer computes what it did in training. Restore its "
                "folder from a backup, install the Keras and JAX that trained it, or train again."
            )
        return self._outputs(matrix)

    def _probe(self) -> np.ndarray:
        """The outputs for a few made-up rows."""
        numbers = np.sin(np.arange(4 * self.n_numbers_)).reshape(4, self.n_numbers_)
        return self._outputs(np.column_stack([numbers, np.ones((4, self._n_codes))]))

    def _outputs(self, matrix: np.ndarray) -> np.ndarray:
        network, padded = self._network(), self._padded(matrix)
        return np.mean([network.outputs(each.to_numpy(), padded) for each in self.weights_], axis=0)

    def _padded(self, matrix: np.ndarray) -> np.ndarray:
        parts = np.hsplit(matrix.astype(np.float32), [self.n_numbers_])
        return np.hstack([np.pad(part, ((0, 0), (0, padded_width(part.shape[1]) - part.shape[1]))) for part in parts])

    def _network(self) -> "Compiled":
        require_available([self.stored_as], "This run")
        from edrisk.models.deep.compiled import compiled

        return compiled(self.architecture, padded_width(self.n_numbers_), padded_width(self._n_codes))


class Perceptron(Network, stored_as="mlp"):
    """Two dense hidden layers."""

    architecture = "mlp"


class Convolutional(Network, stored_as="cnn"):
    """A 1D convolution along the columns, with max pooling."""

    architecture = "cnn"
    oversamples_small_sets = True


class Recurrent(Network, stored_as="lstm"):
    """An LSTM that reads the columns as a sequence."""

    architecture = "lstm"
    oversamples_small_sets = True
