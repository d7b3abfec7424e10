"""A whole set of records: order, verdicts, stored weights, later arrivals and explanations."""

import random

import numpy as np
import pytest
from msgspec.structs import replace

from snapstream.errors import InputError, ModelError
from snapstream.resolver import candidates
from snapstream.resolver.accuracy import evaluate_records, pair_scores
from snapstream.resolver.arrivals import score_pairs
from snapstream.resolver.explanation import explain
from snapstream.resolver.record import SourceRecord, Verdict
from snapstream.resolver.resolution import resolve_records
from snapstream.resolver.weights import Weights
from tests.resolver.clustering import cluster
from tests.resolver.made_up import Maker, as_source
from tests.support.needs import SHARED_DATA, need

PEOPLE = Maker(0).people(400)
ROWS, TRUTH = Maker(1).with_copies(PEOPLE, 150)
TABLE = as_source(ROWS + ROWS[:5] * 3)
SOURCES = as_source(ROWS[:400], "a", True) + as_source(ROWS[400:], "b", True)


@pytest.fixture(scope="module", params=[TABLE, SOURCES], ids=["one table", "distinct sources"])
def resolved(request):
    return request.param, resolve_records(request.param)


def contexts_of(resolution):
    return dict(zip(resolution.ids, resolution.contexts, strict=True))


def test_the_order_of_records_fields_and_verdicts_makes_no_difference(resolved):
    records, _ = resolved
    verdicts = [Verdict(records[0].id, records[400].id, False), Verdict(records[1].id, records[402].id, True)]
    shuffled = [replace(each, fields=dict(reversed(each.fields.items()))) for each in records]
    random.Random(0).shuffle(shuffled)
    one = resolve_records(records, verdicts)
    other = resolve_records(shuffled, [Verdict(each.b, each.a, each.same) for each in reversed(verdicts)])
    assert list(one.pairs()) == list(other.pairs())
    assert (one.clusters(), one.questions) == (other.clusters(), other.questions)
    assert one.entity[0] != one.entity[400] and one.entity[1] == one.entity[402]


def test_clustering_the_stored_pairs_gives_the_same_entities(resolved):
    records, resolution = resolved
    assert cluster(records, resolution.pairs()) == resolution.clusters()


def test_stored_weights_score_pairs_as_the_whole_run_did(resolved):
    records, resolution = resolved
    by_id, pairs = {each.id: each for each in records}, list(resolution.pairs())
    stored = resolution.weights.to_bytes()
    again, _ = score_pairs(
        Weights.from_bytes(stored),
        [(by_id[each.a], by_id[each.b]) for each in pairs],
        contexts_of(resolution),
    )
    assert [each.probability for each in again] == pytest.approx(
        [each.probability for each in pairs], abs=0.02
    )
    assert PEOPLE[0]["town"].encode() not in stored
    with pytest.raises(ModelError, match="another release"):
        Weights.from_bytes(b"snapstream weights 0\n")


def test_an_arrival_matches_its_original_and_no_other(resolved):
    records, resolution = resolved
    arrival = SourceRecord("new", records[-1].source, records[-1].distinct, Maker(2).copy_of(PEOPLE[300]))
    scored, contexts = score_pairs(
        resolution.weights, [(arrival, each) for each in records[295:305]], contexts_of(resolution)
    )
    assert [each.a for each in scored if each.probability > 0.5] == [records[300].id]
    assert len(contexts) == 11


def test_untrained_weights_match_only_near_copies():
    rows = [
        PEOPLE[0],
        PEOPLE[0] | {"town": PEOPLE[0]["town"] + "e"},
        PEOPLE[0] | {"born": "1901-02-03"},
        PEOPLE[1],
    ]
    first, *others = as_source(rows)
    scored, _ = score_pairs(Weights.untrained(), [(first, other) for other in others], {})
    assert [each.probability > 0.5 for each in scored] == [True, False, False]


def test_an_explanation_adds_up_for_any_two_records(resolved):
    records, resolution = resolved
    by_id, contexts = {each.id: each for each in records}, contexts_of(resolution)
    for pair in list(resolution.pairs())[::20]:
        why = explain(resolution.weights, by_id[pair.a], by_id[pair.b], contexts, pair.log_odds)
        assert sum(term.log_odds for term in why.terms) == pytest.approx(pair.log_odds)
        assert why.probability == pair.probability
    why = explain(resolution.weights, records[200], records[500], contexts)
    fields = {term.name: term for term in why.terms if term.kind == "field"}
    assert why.probability < 0.01 and fields.keys() == PEOPLE[0].keys()
    assert fields["name"].a == PEOPLE[200]["name"] and fields["name"].log_odds <= 0


def test_verdicts_teach_about_pairs_that_nobody_judged():
    """Twins differ only in their first name, which nothing but an answer tells from a nickname."""
    make = Maker(3)
    twins = [person | {"name": f"{make.word(2)} {person['name'].split()[1]}"} for person in PEOPLE[200:300]]
    records, truth = as_source(ROWS + twins), TRUTH + list(range(1000, 1100))
    entity, verdicts, scores = dict(zip((each.id for each in records), truth, strict=True)), [], []
    for _ in range(5):
        resolution = resolve_records(records, verdicts)
        asked = resolution.questions[:20]
        assert not {(each.a, each.b) for each in asked} & {(each.a, each.b) for each in verdicts}
        verdicts += [Verdict(each.a, each.b, entity[each.a] == entity[each.b]) for each in asked]
        scores.append(sum(resolution.entity[200:300] == resolution.entity[550:]))
    # Of the twins that nobody has judged, some are parted too.
    judged = {each.b for each in verdicts[:80] if each.b >= records[550].id and not each.same}
    assert scores[0] == 100 and 100 - scores[-1] > len(judged) + 10


def test_a_higher_threshold_merges_less(resolved):
    records, resolution = resolved
    assert len(resolve_records(records, threshold=0.9999).clusters()) > len(resolution.clusters())


def test_fields_of_other_names_are_compared_in_three_sources():
    make = Maker(4)
    renamed = [{name.upper()[::-1]: text for name, text in make.copy_of(row).items()} for row in PEOPLE[:100]]
    resolution = resolve_records(SOURCES + as_source(renamed, "c", True))
    assert resolution.weights.frequencies.aliases == {"c": {name[::-1]: name for name in PEOPLE[0]}}
    assert pair_scores(resolution.entity.tolist(), TRUTH + list(range(100))).f1 > 99


def test_the_searches_for_large_inputs_find_the_duplicates(monkeypatch):
    for name, value in {
        "_MANY_RECORDS": 0,
        "_COMMON": 2,
        "_VISITS_AT_LEAST": 0,
        "_VISITS_A_RECORD": 50,
    }.items():
        monkeypatch.setattr(candidates, name, value)
    monkeypatch.setattr(candidates, "_EXACT_PRODUCTS", 0)
    monkeypatch.setattr(candidates, "_CHUNK_ROWS", 100)
    assert pair_scores(resolve_records(as_source(ROWS)).entity.tolist(), TRUTH).f1 > 98
    generator = np.random.default_rng(0)
    vectors = generator.normal(size=(400, 32))[TRUTH] + 0.05 * generator.normal(size=(550, 32))
    found = resolve_records(SourceRecord(f"{row:03}", vector=vector) for row, vector in enumerate(vectors))
    assert pair_scores(found.entity.tolist(), TRUTH).f1 > 98


@pytest.mark.parametrize("distinct", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_any_few_odd_records_are_resolved(seed, distinct):
    make = random.Random(seed)
    values = [
        "",
        "?",
        "x",
        "7",
        -1.5,
        "1e999",
        "\ud800",
        "東京",
        "a" * 2000,
        ["b", 1],
        {"c": True},
        "same old text",
    ]
    rows = [
        {name: make.choice(values) for name in make.sample("pqr", make.randrange(4))} for _ in range(seed * 2)
    ]
    records = [SourceRecord(str(k), make.choice("abc"), distinct, row) for k, row in enumerate(rows)]
    resolution = resolve_records(records, [Verdict("0", "1", True), Verdict("0", "absent", False)])
    assert sorted(id for members in resolution.clusters() for id in members) == sorted(
        map(str, range(seed * 2))
    )
    assert np.isfinite(resolution.log_odds).all()


def test_mistakes_are_named():
    with pytest.raises(InputError, match="Two records have the id 'a'"):
        resolve_records([SourceRecord("a"), SourceRecord("a")])
    with pytest.raises(InputError, match="between 0 and 1"):
        resolve_records([], threshold=90)


FLOORS = {
    **{"abt-buy": 92, "amazon-google": 67, "dblp-acm": 98.4, "imdb-tmdb": 86, "imdb-tvdb": 48},
    **{"citations": 84.5, "febrl3": 99.5, "settlements": 85, "historical": 86, "cddb": 75},
}


@pytest.mark.parametrize("name", FLOORS)
def test_the_floors_on_public_data(name):
    folder = SHARED_DATA / "records" / name
    need(folder.is_dir(), f"{folder} is missing")
    assert evaluate_records(folder).f1 >= FLOORS[name]
