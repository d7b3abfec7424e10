"""Made-up tables whose true entities are known."""

import random
from collections import Counter
from itertools import accumulate

from snapstream.resolver.accuracy import pair_scores
from snapstream.resolver.record import SourceRecord
from snapstream.resolver.resolution import resolve_records

_SYLLABLES = [c + v + e for c in "bdfghklmnprstvw" for v in "aeiou" for e in ("", "n", "r", "l", "s")]


class Maker(random.Random):
    def word(self, syllables=3):
        return "".join(self.choices(_SYLLABLES, k=syllables))

    def skewed(self, count, kinds, syllables):
        """A few words are common, and most are rare."""
        words = [self.word(syllables) for _ in range(kinds)]
        return self.choices(
            words, cum_weights=list(accumulate(1 / (rank + 8) for rank in range(kinds))), k=count
        )

    def people(self, count):
        columns = [self.skewed(count, *kind) for kind in ((300, 2), (count, 3), (count // 2 + 1, 2), (80, 3))]
        return [
            {
                "name": f"{first} {last}",
                "street": f"{self.randint(1, 200)} {street} road",
                "town": town,
                "born": f"{self.randint(1930, 2005)}-{self.randint(1, 12):02}-{self.randint(1, 28):02}",
            }
            for first, last, street, town in zip(*columns, strict=True)
        ]

    def slip(self, text):
        """One letter changes, or in a number one digit."""
        letters = [place for place, letter in enumerate(text) if letter.isalpha()]
        place = self.choice(letters or [place for place, digit in enumerate(text) if digit.isdigit()])
        return text[:place] + self.choice("acejxyz" if letters else "0123456789") + text[place + 1 :]

    def copy_of(self, row):
        """With a slip in one field, and sometimes without another."""
        slipped, dropped = self.sample(list(row), 2)
        copy = row | {slipped: self.slip(row[slipped])}
        return {name: text for name, text in copy.items() if name != dropped or self.random() < 0.7}

    def with_copies(self, rows, count):
        """The rows and copies of the first few, and each one's entity."""
        return rows + [self.copy_of(row) for row in rows[:count]], [*range(len(rows)), *range(count)]


def as_source(rows, source="", distinct=False):
    return [SourceRecord(f"{source}/{place:06}", source, distinct, row) for place, row in enumerate(rows)]


def entities(rows, **options):
    return resolve_records(as_source(rows), **options).entity.tolist()


def scores(rows, truth):
    return pair_scores(entities(rows), truth)


def merged(labels):
    """How many records share their entity."""
    return sum(size for size in Counter(labels).values() if size > 1)
