"""Each model by its definition, on dense matrices in doubles. adjacency[v, u] is 1 for u -> v."""

import numpy as np


class Scope(dict):
    """The weights whose names start with a prefix."""

    def under(self, prefix):
        return Scope({k.removeprefix(prefix): v for k, v in self.items() if k.startswith(prefix)})

    def linear(self, name, rows):
        return rows @ self[f"{name}weight"].T + self.get(f"{name}bias", 0)


def leaky(values):
    return np.where(values > 0, values, 0.2 * values)


def mean(adjacency, rows):
    return adjacency @ rows / np.maximum(adjacency.sum(1, keepdims=True), 1)


def attend(adjacency, scores, values):
    """Scores are by destination, source and head; values by source, head and column."""
    shares = adjacency[:, :, None] * np.exp(scores)
    shares /= np.maximum(shares.sum(1, keepdims=True), 1e-300)
    return np.einsum("vuh,uhc->vhc", shares, values).reshape(len(values), -1)


def convolve(model, w, adjacency, rows, heads):
    looped = adjacency + np.eye(len(rows))

    def by_head(name):
        return w.linear(name, rows).reshape(len(rows), heads, -1)

    if model == "sage":
        return w.linear("", np.hstack([rows, mean(adjacency, rows)]))
    if model == "sage-max":
        largest = np.where(adjacency[:, :, None] > 0, rows, -np.inf).max(1)
        return w.linear("", np.hstack([rows, np.where(np.isinf(largest), 0, largest)]))
    if model == "gcn":
        roots = np.sqrt(looped.sum(1))
        return w.linear("", looped / np.outer(roots, roots) @ rows)
    if model == "gin":
        return w.linear("mlp.1.", np.maximum(w.linear("mlp.0.", looped @ rows), 0))
    if model == "rgcn":
        return w.linear("neighbors.", mean(adjacency, rows))
    if model == "gat":
        values = (rows @ w["weight"].T).reshape(len(rows), heads, -1)
        source, target = ((values * w[f"attention.{end}"]).sum(2) for end in ("source", "target"))
        return attend(looped, leaky(target[:, None] + source), values) + w["bias"]
    if model == "gatv2":
        scores = (leaky(by_head("target.")[:, None] + by_head("source.")) * w["attention"]).sum(3)
        return attend(looped, scores, by_head("source.")) + w["bias"]
    keys = by_head("key.")
    scores = np.einsum("vhc,uhc->vuh", by_head("query."), keys) / np.sqrt(keys.shape[2])
    return attend(adjacency, scores, by_head("value.")) + w.linear("skip.", rows)


def last_rows(model, weights, relations, rows, heads=1, residual=False, has_head=False):
    """`relations` maps each one's prefix to its adjacency and the mask of the nodes it leads to."""
    for layer in range(2):
        w = Scope(weights).under(f"layers.{layer}.")
        hidden = layer == 0 or has_head
        out = w.linear("root.", rows) if model == "rgcn" else 0
        for prefix, (adjacency, targets) in relations.items():
            term = convolve(model, w.under(prefix), adjacency, rows, heads if hidden else 1)
            out = out + targets * term
        if residual and hidden:
            out = out + (w.linear("residual.", rows) if "residual.weight" in w else rows)
        if "norm.weight" in w:
            out = (out - out.mean(1, keepdims=True)) / np.sqrt(out.var(1, keepdims=True) + 1e-5)
            out = out * w["norm.weight"] + w["norm.bias"]
        rows = np.maximum(out, 0) if layer == 0 else out
    return rows


def adjacency_of(sources, targets, nodes):
    adjacency = np.zeros((nodes, nodes))
    adjacency[targets, sources] = 1
    return adjacency


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(1, keepdims=True)


def cross_entropy(logits, labels):
    return -np.log(softmax(logits)[np.arange(len(labels)), labels])


def gradient_of(loss, weights):
    """By central differences."""
    gradient = {name: np.zeros(values.shape) for name, values in weights.items()}
    for name, values in weights.items():
        for at in np.ndindex(values.shape):
            for step in (1e-6, -1e-6):
                moved = values.copy()
                moved[at] += step
                gradient[name][at] += loss(weights | {name: moved}) / (2 * step)
    return gradient
