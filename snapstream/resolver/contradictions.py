"""Verdicts that cannot all be true."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

from snapstream.errors import InputError
from snapstream.resolver.record import Verdict


class ContradictionError(InputError):
    """A verdict cannot hold together with `earlier` ones."""

    def __init__(self, verdict: Verdict, earlier: list[Verdict]) -> None:
        self.verdict, self.earlier = verdict, earlier
        causes = "; ".join(map(_in_words, earlier))
        super().__init__(
            f"The verdict that {_in_words(verdict)} contradicts earlier ones: {causes}. Withdraw one of them."
            if earlier
            else f"{verdict.a} cannot be different from itself."
        )


class VerdictGraph:
    """Verdicts that agree with each other. A later verdict on the same two records replaces the earlier."""

    def __init__(self, verdicts: Iterable[Verdict] = ()) -> None:
        self._on: defaultdict[str, dict[str, Verdict]] = defaultdict(dict)
        for verdict in verdicts:
            self.add(verdict)

    def __iter__(self) -> Iterator[Verdict]:
        return (verdict for a, others in self._on.items() for b, verdict in others.items() if a < b)

    def on(self, record: str) -> list[Verdict]:
        return list(self._on.get(record, {}).values())

    def add(self, verdict: Verdict) -> None:
        """Raises ContradictionError, and changes nothing, if the verdict cannot hold."""
        self.check(verdict)
        if verdict.a != verdict.b:
            self._on[verdict.a][verdict.b] = self._on[verdict.b][verdict.a] = verdict

    def withdraw(self, a: str, b: str) -> None:
        self._on.get(a, {}).pop(b, None)
        self._on.get(b, {}).pop(a, None)

    def check(self, verdict: Verdict) -> None:
        replaced = self._on.get(verdict.a, {}).get(verdict.b)
        from_a = self._joined(verdict.a, replaced)
        if verdict.b in from_a:
            if not verdict.same:
                raise ContradictionError(verdict, _path(from_a, verdict.b))
        elif verdict.same:
            from_b = self._joined(verdict.b, replaced)
            for near_a in from_a:
                for near_b, apart in self._on.get(near_a, {}).items():
                    if near_b in from_b and apart is not replaced:
                        raise ContradictionError(
                            verdict, [*_path(from_a, near_a), apart, *reversed(_path(from_b, near_b))]
                        )

    def _joined(self, start: str, replaced: Verdict | None) -> dict[str, Verdict | None]:
        """The records said to be the same as `start`, each with the verdict that leads to it."""
        reached: dict[str, Verdict | None] = {start: None}
        queue = deque([start])
        while queue:
            for other, verdict in self._on.get(queue.popleft(), {}).items():
                if verdict.same and verdict is not replaced and other not in reached:
                    reached[other] = verdict
                    queue.append(other)
        return reached


def _path(reached: dict[str, Verdict | None], end: str) -> list[Verdict]:
    steps = []
    while verdict := reached[end]:
        steps.append(verdict)
        end = verdict.a if verdict.b == end else verdict.b
    return steps[::-1]


def _in_words(verdict: Verdict) -> str:
    return f"{verdict.a} and {verdict.b} are {'the same' if verdict.same else 'different'}"
