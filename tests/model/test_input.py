import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from snapstream.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
FINITE = st.floats(width=32, allow_nan=False, allow_infinity=False)


@given(rows=arrays(np.float32, (3, 40), elements=FINITE))
def test_any_finite_row_is_placed(trained, rows):
    model, _ = trained
    before = rows.copy()
    placed = model.place(rows)
    assert np.isfinite(placed.embedding).all()
    assert ((placed.confidence > 0) & (placed.confidence <= 1)).all()
    assert np.array_equal(model.assign(sparse.csr_array(rows)), placed.community)
    assert np.array_equal(rows, before)


@pytest.mark.parametrize("value", [2.0, 3e38])
def test_repeated_and_unsorted_indices_add_up(trained, value):
    model, _ = trained
    row = sparse.csr_array((np.float32([value, 1, value]), [7, 2, 7], [0, 3]), shape=(1, 40))
    summed = np.zeros(40, np.float32)
    summed[[2, 7]] = 1, min(2 * value, float(np.finfo(np.float32).max))
    np.testing.assert_allclose(model.embed(row), model.embed(summed), atol=1e-5)
    assert row.indices.tolist() == [7, 2, 7]


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16])
def test_any_real_type_is_taken(trained, dtype):
    model, rows = trained
    ones = rows > 0.5
    assert np.array_equal(model.assign(ones.astype(dtype)), model.assign(ones.astype(np.float32)))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_no_rows_give_no_placements(trained, form):
    model, rows = trained
    assert [len(part) for part in model.place(form(rows[:0]))] == [0] * 8
    assert model.lp_routes(form(rows[:0]), "r0").shape == (0, 48)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300])
def test_a_value_that_is_not_finite_is_refused(trained, form, value):
    model, rows = trained
    rows = rows.astype(np.float64)
    rows[123, 5] = value
    with pytest.raises(InputError, match="NaN, infinite"):
        model.place(form(rows))


@pytest.mark.parametrize(
    "rows",
    [
        np.zeros((2, 39)),
        np.zeros((2, 2, 40)),
        np.zeros((1, 40), complex),
        sparse.csr_array((1, 41)),
        sparse.csr_array(([1.0], [40], [0, 1]), shape=(1, 40)),
        [[0] * 40, [0]],
        [["1"] * 40],
        None,
    ],
)
def test_what_is_not_rows_of_the_right_width_is_refused(trained, rows):
    with pytest.raises(InputError):
        trained[0].assign(rows)


def test_many_rows_take_little_more_memory_than_their_answer(trained):
    model, rows = trained
    many = np.broadcast_to(rows[0], (200_000, 40))
    tracemalloc.start()
    model.assign(many)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6 < many.nbytes


def test_serving_imports_nothing_of_training():
    code = "import sys, snapstream.model; assert not {'torch', 'sklearn', 'trainer'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
