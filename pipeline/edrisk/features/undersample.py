"""k-means undersampling that keeps real rows."""

from collections.abc import Iterator

import faiss
import numpy as np
from imblearn.under_sampling.base import BaseUnderSampler
from sklearn.utils import check_random_state
from threadpoolctl import threadpool_limits

# k grows with the rows, so one k-means over all of them would be quadratic. Blocks of near neighbours keep it linear.
BLOCK_ROWS = 2_048
ITERATIONS = 10


class KMeansUnderSampler(BaseUnderSampler):
    """Clusters the majority class and keeps each cluster's row nearest its centre: exactly k distinct rows.

    `sampling_strategy` is imbalanced-learn's: 0.1 keeps ten controls per case. Scale the features first.
    """

    _parameter_constraints = BaseUnderSampler._parameter_constraints | {"random_state": ["random_state"]}

    def __init__(self, *, sampling_strategy: float | str | dict = "auto", random_state: int | None = None) -> None:
        super().__init__(sampling_strategy=sampling_strategy)
        self.random_state = random_state

    def _fit_resample(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        is_kept = np.ones(len(y), dtype=bool)
        for label, k in self.sampling_strategy_.items():
            rows = np.flatnonzero(y == label)
            points = np.ascontiguousarray(X[rows], dtype=np.float32)
            is_kept[rows] = False
            # The blocks are small, and NumPy's idle threads would spin against those of faiss.
            with threadpool_limits(1):
                for block, share in _blocks(points, np.arange(len(rows)), int(k)):
                    is_kept[rows[block[_representatives(points[block], share, seed)]]] = True
        self.sample_indices_ = np.flatnonzero(is_kept)
        return X[self.sample_indices_], y[self.sample_indices_]

    def __sklearn_tags__(self) -> object:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.sampler_tags.sample_indices = True
        return tags


def _blocks(points: np.ndarray, rows: np.ndarray, k: int) -> Iterator[tuple[np.ndarray, int]]:
    """Halve the rows along their main axis, and k with them, until the blocks are small."""
    if len(rows) <= BLOCK_ROWS or k < 32:
        yield rows, k
        return
    sample = points[rows[:: len(rows) // 1024]].astype(float)
    axis = np.linalg.eigh(np.atleast_2d(np.cov(sample, rowvar=False)))[1][:, -1]
    ordered = rows[np.argsort(points[rows] @ axis.astype(np.float32), kind="stable")]
    yield from _blocks(points, ordered[: len(rows) // 2], k // 2)
    yield from _blocks(points, ordered[len(rows) // 2 :], k - k // 2)


def _representatives(points: np.ndarray, k: int, seed: int) -> np.ndarray:
    if k in (0, len(points)):
        return np.arange(k)
    kmeans = faiss.Kmeans(points.shape[1], k, niter=ITERATIONS, seed=seed, min_points_per_centroid=1)
    kmeans.train(points)
    distances, clusters = kmeans.assign(points)
    nearest_first = np.argsort(distances, kind="stable")
    _, first = np.unique(clusters[nearest_first], return_index=True)
    # Identical rows leave clusters empty. Their places go to the rows that their own centre represents worst.
    others = np.delete(nearest_first, first)[::-1]
    return np.concatenate([nearest_first[first], others[: k - len(first)]])
