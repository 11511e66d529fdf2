"""Detectors that learn from normal rows, with their defaults: outliers.py ROWS.npz SCORES.npz."""

import sys

import numpy as np
from pyod.models.iforest import IForest
from pyod.models.knn import KNN
from sklearn.covariance import EmpiricalCovariance
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler


def mahalanobis(normal):
    return EmpiricalCovariance().fit(normal).mahalanobis


def pca(normal):
    """The larger of Hotelling's T-squared and the squared error, with components for 90% of the variance."""
    model = PCA(0.9).fit(normal)

    def statistics(rows):
        components = model.transform(rows)
        t_squared = (components**2 / model.explained_variance_).sum(1)
        return np.column_stack([t_squared, ((rows - model.inverse_transform(components)) ** 2).sum(1)])

    limits = np.quantile(statistics(normal), 0.99, axis=0) + 1e-12
    return lambda rows: (statistics(rows) / limits).max(1)


DETECTORS = {
    "Mahalanobis": mahalanobis,
    "PCA": pca,
    "PyOD KNN": lambda normal: KNN().fit(normal).decision_function,
    "PyOD isolation forest": lambda normal: IForest(random_state=0).fit(normal).decision_function,
}


def scores(detector, normal, later):
    """Scaled by those of the normal rows, so that one threshold serves several runs."""
    scaler = StandardScaler().fit(normal)
    score = detector(scaler.transform(normal))
    median, high = np.quantile(score(scaler.transform(normal)), [0.5, 0.99])
    return (score(scaler.transform(later)) - median) / (high - median)


if __name__ == "__main__":
    rows = np.load(sys.argv[1])
    pairs = [(rows[f"normal{run}"], rows[f"later{run}"]) for run in range(len(rows) // 2)]
    found = {name: np.concatenate([scores(each, *pair) for pair in pairs]) for name, each in DETECTORS.items()}
    np.savez(sys.argv[2], **found)
