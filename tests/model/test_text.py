import unicodedata
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snapstream.errors import InputError
from snapstream.model.fields import flatten
from snapstream.model.text import hash_trigrams, normalise


@pytest.mark.parametrize(
    "values",
    [
        [5, 5.0, "5", "5.0", " 5", Decimal("5.00"), np.float32(5), np.int64(5), [5], b"5", "٥"],  # noqa: RUF001
        [49.9, "49.90", Decimal("49.900")],
        ["Café Müller", unicodedata.normalize("NFD", "CAFÉ, MÜLLER!"), ["cafe", None, "muller"]],
        ["Straße Łódź Ærø", "STRASSE lodz aero"],
        ["O'Brien™", "obrien"],
        [date(2020, 1, 31), datetime(2020, 1, 31), "2020-01-31", "2020-01-31 00:00:00", "2020/01/31"],
        [True, "TRUE"],
    ],
)
def test_forms_of_one_value_agree(values):
    flat = flatten([{"Field": value} for value in values])
    assert flat[0]["field"] and all(each == flat[0] for each in flat)


def test_missing_values_leave_no_field():
    assert flatten(
        [{"a": None, "b": "", "c": float("nan"), "d": [], "e": {}, "f": " ?! ", "g": "NULL"}, {}]
    ) == [{}, {}]


def test_nested_fields_are_named_by_their_path_and_ignored_by_any_start_of_it():
    record = {"Home": {"City": "Oslo", "zip": 100}, "homes": 2, "kids": [{"name": "A"}, {"Name": "B"}]}
    assert flatten([record]) == [{"home.city": "oslo", "home.zip": "100", "homes": "2", "kids.name": "a b"}]
    assert flatten([record], ignore=["HOME", "kids.name"]) == [{"homes": "2"}]


def test_what_is_no_record_is_refused():
    with pytest.raises(InputError, match="must be a dict"):
        flatten(["text"])


def test_marks_that_spell_a_word_stay():
    assert normalise(["किताब", "がっこう", "서울"]) == ["किताब", "がっこう", "서울"]


def test_trigrams_pass_over_spaces_and_work_without_them():
    rows = hash_trigrams(
        ["NP-FH100", "np fh 100", "東京都渋谷区", "東京都渋谷", "大阪府大阪市"], 4096
    ).toarray()
    assert np.array_equal(rows[0], rows[1]) and rows[0].sum() == 7
    assert rows[2] @ rows[3] == 4 and rows[2] @ rows[4] == 0


def test_the_hash_is_the_one_that_stored_models_use():
    assert hash_trigrams(["abé東"], 8192).indices.tolist() == [1894, 2581, 3803, 5471]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.text(max_size=12), max_size=6), st.booleans())
def test_a_batch_gives_what_each_text_gives_alone(texts, spaces):
    assert normalise(texts) == [normalise([text])[0] for text in texts]
    assert all(text == " ".join(text.split()) for text in normalise(texts))
    together = hash_trigrams(texts, 64, spaces).toarray()
    assert together.tolist() == [hash_trigrams([text], 64, spaces).toarray()[0].tolist() for text in texts]
