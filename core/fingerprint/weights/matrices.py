"""What can be read from one weight matrix."""

import numpy as np

from flare.core.policies.affine_layers import Floats

TINY = 1e-20


class Spectrum:
    """A matrix, and its singular values from small to large."""

    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix
        self._wide = matrix if len(matrix) <= matrix.shape[1] else matrix.T
        squares, self._vectors = np.linalg.eigh(self._wide @ self._wide.T)
        self._values = np.sqrt(np.maximum(squares, TINY))

    def without_largest(self, share: float) -> Floats:
        """The largest singular values hold the task's common solution."""
        largest = self._vectors[:, -int(len(self._values) * share) :]
        return np.asarray(self._wide - largest @ (largest.T @ self._wide))

    def stretch(self) -> Floats:
        """What orthogonal initial weights cannot hold, since their singular values are equal."""
        middle = slice(len(self._values) // 8, -(len(self._values) // 8))
        vectors, factors = self._vectors[:, middle], 1 - np.median(self._values) / self._values
        return np.asarray(((vectors * factors[middle]) @ vectors.T) @ self._wide)

    def spread(self) -> float:
        """The singular values' spread: 0 if orthogonal, about 1 for independent random weights."""
        low, middle, high = np.quantile(self._values, [0.25, 0.5, 0.75])
        # The Marchenko–Pastur law gives this ratio, to within a fifth for any shape.
        expected = 0.9 * np.sqrt(len(self._wide) / self._wide.shape[1])
        return float((high - low) / middle / expected)


def beyond_uniform(matrix: Floats) -> Floats:
    """What PyTorch's default initial weights cannot hold, since they lie within a bound."""
    bound = matrix.shape[1] ** -0.5
    return Spectrum(matrix - matrix.clip(-bound, bound)).without_largest(1 / 4)


def flat(array: Floats) -> Floats:
    return array.reshape(len(array), -1)


def unit_rows(matrix: Floats) -> Floats:
    return np.asarray(matrix / (np.linalg.norm(matrix, axis=1, keepdims=True) + TINY))


def cosine(a: Floats, b: Floats) -> float:
    return float(np.vdot(a, b)) / (float(np.linalg.norm(a)) * float(np.linalg.norm(b)) + TINY)
