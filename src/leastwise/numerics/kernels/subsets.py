"""Branch and bound over subsets of terms (Furnival and Wilson, 1974; Narendra and Fukunaga, 1977).

A term is a run of rows of T, where inv(X'X) = TT'. Dropping it adds the squared length of the effects along those
rows to the RSS, and leaves the other rows projected off them. Projections keep digits that sweeping X'X would lose.
"""

import numpy as np

from ..types import Array
from .jit import at_once, helper, loose_kernel, numpy_form, small_kernel


@helper
def _product(a: Array, b: Array) -> float:
    total = 0.0
    for k in range(a.size):
        total += a[k] * b[k]
    return total


numpy_form(_product)(np.dot)


@helper
def _project_off(row: Array, unit: Array) -> None:
    along = _product(row, unit)
    for k in at_once(0, row.size):
        row[k] -= along * unit[k]


@helper
def _orthonormalise(rows: Array, first: int, stop: int, effects: Array) -> float:
    """Orthonormalise one term's rows in place. Returns what dropping the term would add to the RSS."""
    increase = 0.0
    for i in range(first, stop):
        for j in range(first, i):
            _project_off(rows[i], rows[j])
        shrink = 1 / np.sqrt(_product(rows[i], rows[i]))
        for k in at_once(0, effects.size):
            rows[i, k] *= shrink
        increase += _product(rows[i], effects) ** 2
    return increase


@helper
def _sort_by_increase(terms: Array, count: int, increases: Array) -> None:
    """Sort terms by rising increase in the RSS, by insertion: a submodel has nearly the order of its model."""
    for i in range(1, count):
        term = terms[i]
        j = i
        while j > 0 and increases[terms[j - 1]] > increases[term]:
            terms[j] = terms[j - 1]
            j -= 1
        terms[j] = term


@helper
def _has_margins(subset: int, margins: Array) -> bool:
    needed = 0
    for term in range(margins.size):
        if subset >> term & 1:
            needed |= margins[term]
    return needed & ~subset == 0


@small_kernel(seconds=lambda root, *_: 1e-4 * len(root) * 1.35 ** min(len(root), 99), kind=loose_kernel)
def best_subsets(root: Array, effects: Array, starts: Array, margins: Array, best_rss: Array, best: Array) -> None:
    """For each number of columns, the subset of least RSS that has at most that many and all its terms' margins.

    Term t has the rows starts[t] to starts[t + 1] of `root`. Subsets and `margins` are bits, one for each term.
    `best_rss` is over that of the full model, and starts as infinite. It and `best` are overwritten.

    A node's children each drop one of its free terms, and leave free those of smaller increase. So the large subtrees
    are those with high bounds, and they come last, when the bounds that prune them are known.
    """
    terms = margins.size
    rows = np.empty((terms + 1, root.shape[0], root.shape[1]))
    free = np.empty((terms + 1, terms), np.int64)
    increases = np.empty((terms + 1, terms))
    free_count = np.zeros(terms + 1, np.int64)
    child = np.zeros(terms + 1, np.int64)
    fewest = np.zeros(terms + 1, np.int64)  # columns, in the subtrees of the children so far
    columns = np.zeros(terms + 1, np.int64)
    subsets = np.zeros(terms + 1, np.int64)
    rss = np.zeros(terms + 1)
    for i in range(root.shape[0]):
        for k in range(root.shape[1]):
            rows[0, i, k] = root[i, k]
    for term in range(terms):
        free[0, term] = term
        increases[0, term] = _orthonormalise(rows[0], starts[term], starts[term + 1], effects)
    _sort_by_increase(free[0], terms, increases[0])
    free_count[0] = terms
    columns[0] = fewest[0] = root.shape[0]
    subsets[0] = best[-1] = (1 << terms) - 1
    best_rss[-1] = 0.0
    depth = 0
    while depth >= 0:
        index = child[depth]
        if index == free_count[depth]:
            depth -= 1
            continue
        child[depth] += 1
        dropped = free[depth, index]
        width = starts[dropped + 1] - starts[dropped]
        fewest[depth] -= width
        bound = rss[depth] + increases[depth, dropped]
        if bound >= best_rss[fewest[depth]]:
            continue
        subset = subsets[depth] & ~(1 << dropped)
        size = columns[depth] - width
        if bound < best_rss[size] and _has_margins(subset, margins):
            for larger in range(size, best.size):
                if bound < best_rss[larger]:
                    best_rss[larger] = bound
                    best[larger] = subset
        for other in range(index):
            term = free[depth, other]
            free[depth + 1, other] = term
            for i in range(starts[term], starts[term + 1]):
                for k in at_once(0, effects.size):
                    rows[depth + 1, i, k] = rows[depth, i, k]
                for j in range(starts[dropped], starts[dropped + 1]):
                    _project_off(rows[depth + 1, i], rows[depth, j])
            increases[depth + 1, term] = _orthonormalise(rows[depth + 1], starts[term], starts[term + 1], effects)
        depth += 1
        _sort_by_increase(free[depth], index, increases[depth])
        free_count[depth] = index
        child[depth] = 0
        columns[depth] = fewest[depth] = size
        subsets[depth] = subset
        rss[depth] = bound
