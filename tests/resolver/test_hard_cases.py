"""Tables that break other resolvers."""

from collections import Counter

import numpy as np
import pytest

from snapstream.resolver.accuracy import pair_scores
from snapstream.resolver.record import SourceRecord
from snapstream.resolver.resolution import resolve_records
from tests.resolver.made_up import Maker, as_source, entities, merged, scores

PEOPLE = Maker(0).people(500)
ROWS, TRUTH = Maker(1).with_copies(PEOPLE, 100)


def alone(rows):
    return [f"alone {place}" for place in range(len(rows))]


def assert_found(rows, truth, precision=98, recall=95):
    found = scores(rows, truth)
    assert found.precision >= precision and found.recall >= recall, found


def test_a_table_without_duplicates_has_none():
    assert merged(entities(PEOPLE)) == 0


@pytest.mark.parametrize("count", [3, 20, 500])
def test_a_single_duplicate_is_found(count):
    assert_found(*Maker(2).with_copies(PEOPLE[:count], 1), 100, 100)


def test_almost_empty_records_stay_alone():
    empty = [{}, {"name": "N/A"}, {"name": "?"}, {"born": "1950"}] * 10
    empty += [{"town": person["town"]} for person in PEOPLE[:100]]
    assert_found(ROWS + empty, TRUTH + alone(empty))


def test_almost_empty_columns_do_no_harm():
    make = Maker(2)
    extras = [
        {f"c{make.randrange(40)}": make.choice(["x", "yes"])} if place % 9 == 0 else {}
        for place in range(600)
    ]
    assert_found([row | extra for row, extra in zip(ROWS, extras, strict=True)], TRUTH)


def test_hundreds_of_columns_that_each_say_little():
    make = Maker(2)
    rows = [{f"c{column}": make.randrange(10) for column in range(200)} for _ in range(150)]
    copies = [
        {name: make.randrange(10) if make.random() < 0.1 else n for name, n in row.items()}
        for row in rows[:30]
    ]
    assert_found(rows + copies, [*range(150), *range(30)])


def test_hundreds_of_columns_of_noise():
    make = Maker(2)
    assert_found(
        [row | {f"c{column}": make.randrange(100) for column in range(200)} for row in ROWS], TRUTH, recall=90
    )


def test_a_placeholder_in_thousands_of_rows_joins_nobody():
    make = Maker(2)
    rows, truth = make.with_copies(make.people(3000), 200)
    rows = [
        row | {"email": f"{who}@mail.org" if who % 4 == 0 else "noreply@example.com", "phone": "000-000-0000"}
        for row, who in zip(rows, truth, strict=True)
    ]
    assert_found(rows, truth)


SERIES = {
    "model": lambda maker, name, n: {"name": f"{maker} {name} X{100 + 10 * n}", "brand": maker},
    "year": lambda maker, name, n: {"name": f"{name} annual report", "maker": maker, "year": 1990 + n},
    "episode": lambda maker, name, n: {"name": f"{maker} {name}", "season": n // 3 + 1, "episode": n % 3 + 1},
    "model column": lambda maker, name, n: {"name": name, "brand": maker, "model": f"{name[:4]}-{100 + n}"},
    "one field": lambda maker, name, n: {"name": f"{maker} {name} season {n // 3 + 1} episode {n % 3 + 1}"},
}


def series(kind, size):
    make = Maker(3)
    families = [(make.word(2), make.word(4)) for _ in range(240 // size)]
    rows = [SERIES[kind](*family, n) for family in families for n in range(size)]
    return make.sample(rows, len(rows))


@pytest.mark.parametrize("size", [2, 6])
@pytest.mark.parametrize("kind", SERIES)
def test_records_that_differ_only_in_a_number_stay_apart(kind, size):
    rows = series(kind, size)
    assert merged(entities(rows)) == 0
    make = Maker(4)
    copies = [row | {"name": make.slip(row["name"][:8]) + row["name"][8:]} for row in rows[:60]]
    assert_found(rows + copies, [*range(240), *range(60)], recall=90)


@pytest.mark.parametrize("kind", SERIES)
def test_a_number_picks_the_partner_in_a_distinct_source(kind):
    rows = series(kind, 6)
    left, right = range(200), range(40, 240)
    records = as_source(rows[:200], "a", True) + as_source(rows[40:], "b", True)
    found = pair_scores(resolve_records(records).entity.tolist(), [*left, *right])
    assert found.precision >= 98 and found.recall >= 98, found


def test_a_few_series_among_other_records_stay_apart():
    models = [{"name": row["name"]} for row in series("model", 6)[:120]]
    assert_found(ROWS + models, TRUTH + alone(models))


def test_a_row_key_or_a_count_that_differs_in_every_copy_hides_none():
    make = Maker(2)
    assert_found([row | {"key": f"R-{7 * place + 1000}"} for place, row in enumerate(ROWS)], TRUTH)
    assert_found([row | {"visits": make.randrange(60)} for row in ROWS], TRUTH, recall=80)


def test_the_orders_of_one_customer_are_one_entity():
    make, truth = Maker(2), [*range(500), *range(200)]
    assert_found([PEOPLE[who] | {"items": make.randrange(60)} for who in truth], truth)


def test_the_members_of_a_household_stay_apart():
    make = Maker(2)
    relatives = [
        person | {"name": f"{make.word(2)} {person['name'].split()[1]}", "born": other["born"]}
        for person, other in zip(PEOPLE[200:], make.people(300), strict=True)
    ]
    assert_found(ROWS + relatives, TRUTH + alone(relatives), precision=95, recall=85)


def test_a_chain_of_look_alikes_is_cut():
    make, chain = Maker(2), [Maker(5).people(1)[0]]
    for step in range(200):
        name = list(chain[0])[step % 4]
        chain.append(chain[-1] | {name: make.slip(chain[-1][name])})
    found = entities(ROWS + chain)[len(ROWS) :]
    assert max(Counter(found).values()) <= 40


@pytest.mark.parametrize("others", [0, len(ROWS)])
def test_thousands_of_identical_records_are_one_entity(others):
    resolution = resolve_records(as_source(ROWS[:others] + [PEOPLE[-1]] * 4000))
    assert len(set(resolution.entity[others:])) == 1
    assert len(resolution.a) < 3 * 4000
    assert pair_scores(resolution.entity[:others].tolist(), TRUTH[:others]).f1 > 98


def test_distinct_sources_with_nobody_in_common_have_no_matches():
    records = as_source(PEOPLE[:250], "a", True) + as_source(PEOPLE[250:], "b", True)
    assert merged(resolve_records(records).entity.tolist()) == 0


@pytest.mark.parametrize(("copied", "times"), [(0, 0), (1, 1), (100, 1), (5, 30)])
def test_vectors_in_communities(copied, times):
    random = np.random.default_rng(0)
    known = 3 * random.normal(size=(6, 32))[np.arange(600) % 6] + random.normal(size=(600, 32))
    truth = np.append(np.arange(600), np.arange(copied).repeat(times))
    vectors = known[truth] + 0.03 * random.normal(size=(len(truth), 32))
    resolution = resolve_records(
        SourceRecord(f"{row:04}", vector=vector) for row, vector in enumerate(vectors)
    )
    assert pair_scores(resolution.entity.tolist(), truth.tolist()).f1 == 100
