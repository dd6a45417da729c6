"""What must hold of a tree's leaves on all the rows, whichever rows chose its splits."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.boosting.trees import histograms
from jaxgd.boosting.trees.splits import NO_SPLIT, Split


def pruned(splits: Split, counts: Array, least_rows: Any) -> tuple[Split, Array]:
    """Without the splits that leave a side too few rows; and the leaf that each old leaf joins."""
    paths = _paths(len(counts))
    depth, sides = len(paths) - 1, _of_nodes(counts).reshape(-1, 2)
    is_cut = (sides.min(axis=1) < least_rows - 0.5) & (splits.threshold != NO_SPLIT)
    # A leaf joins the leftmost leaf under the highest cut on its path.
    heights = (is_cut[paths[:-1]] * np.arange(depth, 0, -1, dtype=np.int32)[:, None]).max(axis=0)
    homes = jnp.arange(len(counts), dtype=np.int32) >> heights << heights

    nodes = np.arange(len(counts), dtype=np.int32)
    height = depth - np.log2(np.maximum(nodes, 1)).astype(np.int32)
    is_kept = heights[(np.maximum(nodes, 1) << height) - len(counts)] < height
    threshold = jnp.where(is_kept, splits.threshold, NO_SPLIT)
    return Split(
        splits.column, threshold, is_kept & splits.missing_go_right, is_kept * splits.gain
    ), homes


def monotone(values: Array, curvatures: Array, splits: Split, signs: Array) -> Array:
    """`values`, clipped so that the two sides of each constrained split do not overlap."""
    paths, tiny = _paths(len(values)), np.finfo(values.dtype).tiny
    means = _of_nodes(values * curvatures) / (_of_nodes(curvatures) + tiny)
    signs = signs[splits.column] * (splits.threshold != NO_SPLIT)

    def narrow(bounds: tuple[Array, Array], child: Any) -> tuple[tuple[Array, Array], None]:
        middle = (jnp.clip(means[child], *bounds) + jnp.clip(means[child ^ 1], *bounds)) / 2
        side = signs[child >> 1] * (2 * (child & 1) - 1)
        return (
            jnp.where(side > 0, middle, bounds[0]),
            jnp.where(side < 0, middle, bounds[1]),
        ), None

    free = jnp.full_like(values, np.inf)
    return jnp.clip(values, *lax.scan(narrow, (-free, free), paths[1:])[0])


def _paths(leaves: int) -> np.ndarray:
    """(depth + 1, leaves): the nodes from the root down to each leaf."""
    heights = np.arange(leaves.bit_length(), dtype=np.int32)[::-1, None]
    return np.arange(leaves, 2 * leaves, dtype=np.int32) >> heights


def _of_nodes(terms: Array) -> Array:
    """For each node of the heap, the sum over the leaves below it."""
    paths = _paths(len(terms))
    return histograms.of_groups(jnp.ravel(paths), 2 * len(terms), jnp.tile(terms, len(paths)))[0]
