import asyncio
from types import SimpleNamespace

from snapstream.kafka.backoff import wait_patiently


def test_a_first_answer_without_brokers_is_asked_again():
    answers, known = [[], ["broker"]], []

    async def bootstrap():
        known.extend(answers.pop(0))

    cluster = SimpleNamespace(brokers=lambda: known)
    client = SimpleNamespace(bootstrap=bootstrap, cluster=cluster, _metadata_update=None)
    wait_patiently(client)
    asyncio.run(client.bootstrap())
    assert known == ["broker"]
