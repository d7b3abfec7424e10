import doctest

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from snapstream.errors import InputError
from trainer.graph import graph as graph_module
from trainer.graph.graph import Graph, edge_matrix

EYE = np.eye(3, dtype=np.float32)


def test_the_docstring_example():
    outcome = doctest.testmod(graph_module)
    assert outcome.attempted and not outcome.failed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"features": [1, 2]}, "shape"),
        ({"features": [[1], [2, 3]]}, "rows of one length"),
        ({"features": [["a"]]}, "real numbers"),
        ({"features": np.empty((0, 2))}, "no entities"),
        ({"features": sparse.csr_array([[0, 0], [0, np.inf]])}, r"\[1, 1\]"),
        ({"relations": [EYE]}, "map names"),
        ({"relations": {1: EYE}}, "map names"),
        ({"relations": {"r": np.eye(2)}}, r"'r'.*\(3, 3\)"),
        ({"relations": {"r": -EYE}}, "negative or NaN"),
        ({"relations": {"r": EYE * np.nan}}, "negative or NaN"),
        ({"ids": ["a", "b"]}, "2 ids for 3 entities"),
        ({"ids": ["1", "b", 1]}, "'1' is repeated"),
        ({"ids": ["a", "b", None]}, "text or integers"),
        ({"attrs": [{}]}, "1 attrs for 3 entities"),
        ({"attrs": [1, 2, 3]}, "a dict for each"),
        ({"columns": ["a", "a", "b"]}, "same name"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        Graph(**{"features": EYE, **arguments})


def test_what_the_caller_passed_is_safe():
    dense = EYE.copy()
    untidy = sparse.csr_array((np.float32([2, 0, 3]), [1, 0, 1], [0, 3, 3, 3]), (3, 3))
    with pytest.raises(ValueError, match="read-only"):
        Graph(dense).features[0, 0] = 5
    graph = Graph(untidy, {"r": untidy})
    graph.features.data[:] = graph.relations["r"].col[:] = 9
    assert dense.flags.writeable
    assert (untidy.data.tolist(), untidy.indices.tolist()) == ([2, 0, 3], [1, 0, 1])


@given(
    pairs=st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5))),
    rows=st.lists(st.integers(0, 5), min_size=1, unique=True),
)
def test_a_subgraph_keeps_exactly_the_edges_inside_it(pairs, rows):
    sources, targets = np.array(pairs, dtype=int).reshape(-1, 2).T
    edges = edge_matrix(sources, targets, 6)
    graph = Graph(np.eye(6), {"r": edges}, ids="abcdef", attrs=[{"row": row} for row in range(6)])
    part = graph.subgraph(rows)
    assert np.array_equal(part.relations["r"].toarray(), edges.toarray()[np.ix_(rows, rows)] > 0)
    assert part.ids == ["abcdef"[row] for row in rows]
    assert part.features.argmax(axis=1).tolist() == [attrs["row"] for attrs in part.attrs] == rows


@pytest.mark.parametrize("rows", [[0, 0], [3], [0.5], [True]])
def test_bad_rows_for_a_subgraph(rows):
    with pytest.raises(InputError):
        Graph(EYE).subgraph(rows)
