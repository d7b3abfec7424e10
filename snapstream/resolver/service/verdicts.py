"""From the records of `verdicts` to the verdicts in force."""

from collections.abc import Iterable

from snapstream.resolver.contradictions import ContradictionError, VerdictGraph
from snapstream.resolver.record import Verdict
from snapstream.resolver.service.store import DELETED, ResolverStore
from snapstream.wire.dead_letters import DeadLetter
from snapstream.wire.limits import Cause, Refusal
from snapstream.wire.records import Fetched
from snapstream.wire.verdicts import decode_verdict


def take_verdicts(
    store: ResolverStore, graph: VerdictGraph, fetch: Iterable[Fetched]
) -> tuple[list[int], list[DeadLetter]]:
    """Returns the rows to cluster again, and what was refused.

    Only earlier verdicts can refuse one, never the records, so reading the topic again gives the same.
    """
    rows, refused = [], []
    for topic, partition, records in fetch:
        for record in records:
            try:
                a, b, same = decode_verdict(record.value)
                if same is None:
                    graph.withdraw(a, b)
                else:
                    graph.add(Verdict(a, b, same))
            except ContradictionError as error:
                refused.append(DeadLetter(topic, partition, record, Refusal(Cause.CONTRADICTION, str(error))))
                continue
            except Refusal as refusal:
                refused.append(DeadLetter(topic, partition, record, refusal.bare()))
                continue
            live = [each for each in store.by_id([a, b]).values() if each.state != DELETED]
            if same is None:
                store.drop_verdict(a, b)
            else:
                overruled = len(live) == 2 and same != (live[0].entity == live[1].entity)
                store.put_verdict(Verdict(a, b, same), record.offset, record.timestamp, overruled)
            for each in live:
                each.change = store.next_change()
            store.put_states(live)
            store.set_note("verdict change", store.next_change())
            rows += [each.row for each in live]
    return rows, refused
