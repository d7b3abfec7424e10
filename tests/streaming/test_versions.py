"""The later of two writes wins."""

import json

from snapstream import Producer
from tests.support.bad_input import GOOD
from tests.support.samples import names


def test_an_acknowledged_write_never_wins_over_a_later_one_of_another_partitioner(system):
    stock, topic = system.raw_producer(**{"linger.ms": 0}), system.topic("entities")

    def from_stock(name, value):
        stock.produce(topic, value, name)
        stock.flush()

    with Producer(system.connection) as ours:
        for name in names(200):
            from_stock(name, b"first")
            ours.send(name, GOOD)
            ours.flush()
            from_stock(name, None)
    versions = sorted(system.read("entities"), key=lambda each: (each.timestamp, each.partition, each.offset))
    for name in names(200):
        kinds = [each.value and each.value == b"first" for each in versions if each.key == name.encode()]
        assert kinds == [True, False, None]


def test_a_timestamp_that_steps_back_does_not_undo_an_update_even_across_a_restart(system, live):
    """A producer's own timestamps stand in for a new leader's clock."""

    def send_with_time(*seconds, **settings):
        system.set_config("entities", message_timestamp_type="CreateTime")
        for second in seconds:
            producer = system.raw_producer(**settings)
            value = json.dumps({"features": GOOD, "attrs": {"text": "x" * 500}})
            producer.produce(system.topic("entities"), value, "a", timestamp=1000 * second)
            producer.flush()
        system.set_config("entities", message_timestamp_type="LogAppendTime")

    system.set_config("entities", retention_ms=-1)
    for seconds, codec in [((50, 40), "none"), ((30, 60, 20), "zstd")]:
        send_with_time(*seconds, **{"compression.type": codec})
        worker = system.start("worker", "--er-budget", 0)
        system.drained()
        assert worker.stop() == 0
    origins = [(home["origin"][0] // 1000, home["origin"][2]) for home in system.er("home")]
    assert origins == [(50, 0), (50, 1), (50, 2), (60, 3), (60, 4)]
