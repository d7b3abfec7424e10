"""From rows in PostgreSQL to `resolved`. Too heavy for `make test`; `make debezium` runs it."""

import json

import pytest

from tests.follow.debezium import postgres, start_connect
from tests.support.samples import people
from tests.support.system import wait_for

pytestmark = pytest.mark.timeout(900)

ZOE = "'Zoë Müller', '12 Harbour Road', 'Aberdeen'"


def entity_of(system):
    last = {each.key.decode(): each.value for each in system.read("resolved")}
    return {id: json.loads(value)["entity"] for id, value in last.items() if value}


def until(system, what, holds):
    wait_for(lambda: holds(entity_of(system)), what, timeout=180)


def test_resolved_follows_inserts_updates_deletes_and_a_change_of_key(system):
    with postgres() as (port, sql):
        for table, seed in (("staff", 1), ("guests", 2)):
            rows = ", ".join("('{name}', '{street}', '{town}')".format(**each) for each in people(60, seed))
            sql(
                f"create table {table} (id serial primary key, name text, street text, town text, born date);"
                f"insert into {table} (name, street, town) values {rows}"
            )
        with_schema, bare = system.topic("schemas"), system.topic("bare")
        start_connect(system, port, {with_schema: True, bare: False})
        wait_for(
            lambda: all(map(system.cluster.exists, ["schemas.public.staff", "bare.public.guests"])), "topics"
        )
        system.start("follow", f"{with_schema}.public.staff", "--source", "staff")
        system.start("follow", f"{bare}.public.guests", "--source", "guests")
        pipeline = system.start("run", "--state", system.folder / "state")
        until(system, "the snapshots", lambda found: len(found) == 120)

        sql(f"insert into staff values (100, {ZOE}); insert into guests values (200, {ZOE})")
        until(system, "a match", lambda found: found.get("staff/100", 1) == found.get("guests/200", 2))

        sql("update guests set id = 300 where id = 200")
        until(
            system,
            "the new key",
            lambda found: "guests/200" not in found and found["staff/100"] == found.get("guests/300"),
        )

        other = "'Li Wei', 'Flat 9', 'Cusco', '1999-01-02'"
        sql(f"update staff set (name, street, town, born) = ({other}) where id = 100")
        until(system, "a split", lambda found: found["staff/100"] != found["guests/300"])
        sent = [each for each in system.read("entities") if each.key == b"staff/100"]
        assert sent[-1].fields["attrs"]["born"] == "1999-01-02"

        sql("delete from staff where id = 100")
        until(system, "the delete", lambda found: "staff/100" not in found)
        assert system.count("dlq") == 0
        assert pipeline.stop() == 0
