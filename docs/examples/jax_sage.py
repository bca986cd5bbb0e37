"""GraphSAGE in JAX, on any number of ranks: mpirun -np 2 python jax_sage.py DATASET"""

import sys
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp

import mqgnn

Weights = list[jax.Array]


def logits(weights: Weights, x: jax.Array, edge_index: jax.Array) -> jax.Array:
    sources, targets = edge_index
    degrees = jax.ops.segment_sum(jnp.ones(len(targets)), targets, len(x)).clip(1)[:, None]
    for layer, (own, others) in enumerate(weights):
        x = jax.nn.relu(x) if layer > 0 else x
        x = x @ own + jax.ops.segment_sum((x @ others)[sources], targets, len(x)) / degrees
    return x


@jax.jit
@jax.value_and_grad
def loss_and_gradient(weights: Weights, x: Any, edge_index: Any, y: Any, seeds: Any) -> Any:
    scores = jax.nn.log_softmax(logits(weights, x, edge_index))
    return -(scores[jnp.arange(len(y)), y] * seeds).sum() / seeds.sum().clip(1)


@jax.jit
def count_right(weights: Weights, x: Any, edge_index: Any, y: Any, seeds: Any) -> Any:
    return ((logits(weights, x, edge_index).argmax(1) == y) & seeds).sum()


@jax.jit
def descend(weights: Weights, gradients: Weights, speeds: Weights) -> tuple[Weights, Weights]:
    speeds = jax.tree.map(lambda speed, gradient: 0.9 * speed + gradient, speeds, gradients)
    return jax.tree.map(lambda weight, speed: weight - 0.1 * speed, weights, speeds), speeds


def arrays(batch: mqgnn.Batch) -> tuple[jax.Array, ...]:
    return batch.x, batch.edge_index, batch.y, batch.seed_mask


graph = mqgnn.Graph(sys.argv[1])
# Padding keeps the shapes few, so that JAX seldom compiles.
train, test = (
    mqgnn.Loader(graph, [10, 10], split, batch_size=64, shuffle=True, backend="jax", pad=True)
    for split in ("train", "test")
)
start = [
    jax.random.normal(jax.random.key(layer), (2, inputs, outputs)) / inputs**0.5
    for layer, (inputs, outputs) in enumerate(pairwise([graph.num_features, 32, graph.num_classes]))
]
racom = mqgnn.ArrayRaCoM(start, descend, jax.tree.map(jnp.zeros_like, start))
for _ in range(10):
    for batch in train:
        loss, gradients = loss_and_gradient(racom.weights, *arrays(batch))
        racom.step(gradients, loss, batch.share)
racom.drain()

right, total = mqgnn.sum_over_ranks(
    sum(jnp.array([count_right(racom.weights, *arrays(b)), b.batch_size]) for b in test)
)
print(f"rank {mqgnn.rank()}: accuracy {right / total:.3f}, weights {racom.weights[0].sum():.6f}")
