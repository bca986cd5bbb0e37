"""How well vectors tell the labels of BlogCatalog's nodes, as the DeepWalk paper scores them."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

Matrix = NDArray[Any]


def read_labels(nodes: Path) -> tuple[list[str], Matrix]:
    """The ids, and for each a 1 for every label that it has."""
    with nodes.open(newline="") as file:
        _, *rows = csv.reader(file)
    names = sorted({name for row in rows for name in row[1].split(";")})
    return [row[0] for row in rows], np.array([np.isin(names, row[1].split(";")) for row in rows])


def fit(features: Matrix, labels: Matrix) -> Matrix:
    """One logistic regression for each label, with scikit-learn's default penalty."""
    shape = (features.shape[1], labels.shape[1])
    penalised = np.r_[np.ones(shape[0] - 1), 0][:, None]

    def loss(flat: Matrix) -> tuple[float, Matrix]:
        weights = flat.reshape(shape)
        logits = features @ weights
        value = (np.logaddexp(0, logits) - labels * logits).sum() + (
            penalised * weights**2
        ).sum() / 2
        return value, (features.T @ (expit(logits) - labels) + penalised * weights).ravel()

    best = minimize(
        loss, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options={"ftol": 1e-6}
    )
    return np.reshape(best.x, shape)


def micro_f1(vectors: Matrix, labels: Matrix, splits: int = 3) -> float:
    """In percent, on the other half of the nodes, each of which is told how many labels it has."""
    features = np.c_[vectors - vectors.mean(0), np.ones(len(vectors))]
    scores = []
    for seed in range(10, 10 + splits):
        train, test = np.array_split(np.random.default_rng(seed).permutation(len(labels)), 2)
        places = np.argsort(np.argsort(-features[test] @ fit(features[train], labels[train])))
        chosen = places < labels[test].sum(1, keepdims=True)
        scores.append((chosen & labels[test]).sum() / labels[test].sum())
    return 100 * float(np.mean(scores))
