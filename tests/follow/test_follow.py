"""Real followers on a real broker."""

import json

from confluent_kafka.admin import NewTopic

from tests.support.system import wait_for


def make_topic(system):
    topic = system.topic("staff")
    system.admin.create_topics([NewTopic(topic, 4)])[topic].result()
    wait_for(lambda: system.cluster.exists("staff"), "the topic")
    return topic, f"{system.connection.prefix}.follow.{topic}"


def write(system, rows):
    system.send_raw("staff", [(str(id).encode(), row and json.dumps(row).encode()) for id, row in rows])


def entities(system):
    last = {each.key.decode(): each for each in system.read("entities")}
    return {id: each.fields["attrs"] for id, each in last.items() if each.value}


def edges(system):
    last = {(each.fields["source"], each.fields["target"]): each.fields for each in system.read("edges")}
    return {ends for ends, fields in last.items() if not fields.get("deleted")}


def test_a_group_keeps_each_key_s_order_and_loses_nothing_when_one_is_killed(system):
    topic, group = make_topic(system)
    command = ["follow", topic, "--source", "hr", "--edge", "boss", "--edge", "firm=firms"]
    first, second = system.start(*command), system.start(*command)
    wait_for(lambda: sum(bool(each.partitions) for each in system.cluster.members(group)) == 2, "two members")

    def version(number):
        return [(id, {"name": f"v{number}", "boss": number, "firm": "f"}) for id in range(500)]

    write(system, version(0))
    system.drained("staff", group)
    for number in range(1, 20):
        write(system, version(number))
        if number == 10:
            first.kill()
    write(system, [(id, None) for id in range(100, 500)])
    system.send_raw("staff", [(b"5", b"<person/>")])
    system.drained("staff", group)

    assert entities(system) == {f"hr/{id}": {"name": "v19"} for id in range(100)}
    assert edges(system) == {(f"hr/{id}", target) for id in range(100) for target in ("hr/19", "firms/f")}
    [letter] = system.read("dlq")
    assert (letter.value, letter.headers["snapstream.topic"]) == (b"<person/>", topic.encode())
    assert second.get("/readyz")[0] == 200
    assert second.stop() == 0


def test_a_topic_that_is_missing_or_our_own_is_refused(system):
    assert "no-such-topic" in system.run("follow", "no-such-topic", check=False).stderr.splitlines()[-1]
    assert "own topics" in system.run("follow", system.topic("entities"), check=False).stderr
