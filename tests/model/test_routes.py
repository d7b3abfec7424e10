from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from snapstream.errors import InputError
from snapstream.model import links
from snapstream.model.ranking import Costs, best_first


def spent(model, routes):
    return routes.mean(axis=0) @ model.sizes / model.sizes.sum()


def targets(placed):
    lists = np.split(placed.target_communities, placed.target_counts.cumsum()[:-1])
    rows = np.arange(len(placed.community)).repeat(placed.target_kinds.shape[1])
    return zip(rows, placed.target_kinds.ravel(), lists, strict=True)


@pytest.mark.parametrize("budget", [None, 0, 0.03, 0.4, 1])
def test_place_agrees_with_the_other_methods(trained, budget):
    model, rows = trained
    placed = model.place(rows, budget, budget)
    assert np.array_equal(placed.community, model.assign(rows))
    np.testing.assert_allclose(placed.embedding, model.embed(rows), atol=1e-5)

    routes = np.eye(model.communities, dtype=int)[placed.community]
    np.add.at(routes, (placed.probe_rows, placed.probe_communities), 1)
    assert np.array_equal(routes, model.er_routes(rows, budget))
    assert (np.diff(placed.probe_rows) >= 0).all()

    by_kind = [model.lp_routes(rows, name, inverse, budget) for name in model.relations for inverse in (0, 1)]
    for row, kind, communities in targets(placed):
        assert sorted(communities) == np.flatnonzero(by_kind[kind][row]).tolist()


def test_a_row_is_placed_alike_in_any_form_and_batch(trained, monkeypatch):
    model, rows = trained
    whole = model.place(rows)
    monkeypatch.setattr("snapstream.model.model._CHUNK_CELLS", 1)
    forms = [
        rows,
        sparse.csr_array(rows),
        sparse.coo_matrix(rows),
        np.asfortranarray(rows, np.float64),
        rows.tolist(),
    ]
    for form in forms:
        for mine, theirs in zip(model.place(form), whole, strict=True):
            np.testing.assert_allclose(mine, theirs, atol=1e-4)
    assert [model.assign(row)[0] for row in rows] == whole.community.tolist()


def test_a_row_on_a_border_has_one_home_in_every_batch(trained):
    model, rows = trained
    near, far = rows[:200].astype(np.float64), rows[200:400].astype(np.float64)
    homes = model.assign(near)
    for _ in range(40):
        middle = (near + far) / 2
        stayed = (model.assign(middle) == homes)[:, None]
        near, far = np.where(stayed, middle, near), np.where(stayed, far, middle)
    assert [model.assign(row)[0] for row in near] == homes.tolist()
    assert np.array_equal(model.assign(sparse.csr_array(near)), homes)


def test_a_sparse_link_table_gives_the_routes_of_a_dense_one(trained, monkeypatch):
    model, rows = trained
    expected = model.lp_routes(rows, "r1")
    monkeypatch.setattr(links, "_DENSE_TABLE_UP_TO", 0)
    assert np.array_equal(replace(model, links=replace(model.links)).lp_routes(rows, "r1"), expected)


@pytest.mark.parametrize("budget", [0.03, 0.05, 0.1, 0.3])
def test_the_share_follows_the_budget_on_any_stream(trained, budget):
    model, rows = trained
    strangers = np.random.default_rng(0).permuted(rows, axis=1)
    for stream in (rows, strangers):
        assert spent(model, model.er_routes(stream, budget)) == pytest.approx(budget, rel=0.1)
        assert spent(model, model.lp_routes(stream, "r0", budget=budget)) == pytest.approx(budget, rel=0.2)


def test_a_larger_budget_only_adds_routes(trained):
    model, rows = trained
    budgets = [0.001, 0.02, 0.05, 0.2, 0.9, 1]
    er = np.array([model.er_routes(rows, budget) for budget in [0, *budgets]])
    lp = np.array([model.lp_routes(rows, "r2", True, budget) for budget in budgets])
    assert (er[1:] >= er[:-1]).all() and (lp[1:] >= lp[:-1]).all()
    assert (er[-1].sum(axis=1) == 32).all() and lp[-1].all() and lp[0].any(axis=1).all()


def test_no_budget_means_home_only(trained):
    model, rows = trained
    home = np.eye(model.communities, dtype=bool)[model.assign(rows)]
    assert np.array_equal(model.er_routes(rows, 0), home)
    assert np.array_equal(model.lp_routes(rows, "r0", budget=0), home)


def test_the_commonest_relation_leads_the_targets(trained):
    model, rows = trained
    kinds = model.place(rows).target_kinds
    assert kinds.shape == (500, 8) and set(kinds[:, 0]) == {0, 1}
    assert kinds.max() < 2 * model.relations.index("unused")


@pytest.mark.parametrize("budget", [-0.1, 1.5, float("nan"), "0.1"])
def test_a_bad_budget_is_refused(trained, budget):
    model, rows = trained
    with pytest.raises(InputError, match="from 0 to 1"):
        model.place(rows, lp_budget=budget)
    with pytest.raises(InputError, match="from 0 to 1"):
        model.er_routes(rows, budget)


def test_an_unknown_relation_is_refused_with_the_known_ones(trained):
    model, rows = trained
    with pytest.raises(InputError, match="r0, r1"):
        model.lp_routes(rows, "cites")


@given(st.integers(1, 700), st.integers(1, 40), st.integers(0, 99))
def test_best_first_is_an_argsort(columns, count, seed):
    scores = np.random.default_rng(seed).permuted(np.tile(np.arange(columns) - 9.0, (3, 1)), axis=1)
    count = min(count, columns)
    assert np.array_equal(best_first(scores.astype(np.float32), count), np.argsort(-scores)[:, :count])


@given(arrays(int, st.integers(1, 30), elements=st.integers(0, 500)), st.floats(0, 1))
def test_the_allowance_meets_any_budget_that_home_leaves_room_in(sizes, budget):
    costs = Costs(sizes)
    mean = costs.shares @ np.maximum(costs.shares, costs.allowance_with_home(budget))
    assert mean == pytest.approx(max(budget, costs.shares @ costs.shares), abs=1e-5)
