"""A running resolver, records whose duplicates are known, and `resolved` as a database sink would hold it."""

import json
import re
import urllib.error
import urllib.request
from collections import defaultdict

import numpy as np

from snapstream import Producer
from snapstream.operations.wait import wait_until_resolved
from snapstream.resolver.record import SourceRecord
from snapstream.resolver.resolution import resolve_records
from snapstream.wire.verdicts import encode_verdict
from tests.support.samples import people
from tests.support.system import wait_for


def misspelt(person, seed=0):
    place = np.random.default_rng(seed).integers(1, 7)
    return person | {"street": f"{person['street'][:place]}-{person['street'][place + 1 :]}"}


def couples(count, alone=0, seed=1):
    """`a/N` and `b/N` are the same, for N below `count`. So many more of `a` have no partner."""
    everyone = people(count + alone, seed)
    copies = {f"b/{number}": misspelt(everyone[number], number) for number in range(count)}
    return {f"a/{number}": person for number, person in enumerate(everyone)} | copies


def send(system, records, distinct=False):
    """A record's source is the start of its id, and None deletes it."""
    with Producer(system.connection) as producer:
        for name, fields in records.items():
            if fields is None:
                producer.delete(name)
            else:
                producer.send(name, attrs=fields, source=name.partition("/")[0], distinct=distinct)


def judge(system, *verdicts):
    system.send_raw("verdicts", [encode_verdict(*each) for each in verdicts])


def start_resolver(system, *options, folder="resolver", env=None):
    process = system.start("resolver", "--state", system.folder / folder, *options, env=env)
    return process.says("Resolving the records")


def table(system):
    last = {each.key.decode(): each.value for each in system.stream("resolved")}
    return {name: json.loads(value) for name, value in last.items() if value}


def settled(system):
    wait_until_resolved(system.cluster, timeout=150)
    return table(system)


def together(system, a, b, same=True):
    def holds():
        rows = table(system)
        return a in rows and b in rows and same == (rows[a]["entity"] == rows[b]["entity"]) and rows

    return wait_for(holds, f"{a} and {b} to be {'one entity' if same else 'two'}")


def clusters(rows):
    members = defaultdict(set)
    for name, row in rows.items():
        members[row["entity"]].add(name)
    assert all(match["id"] in members[row["entity"]] for row in rows.values() for match in row["matches"])
    return set(map(frozenset, members.values()))


def offline_clusters(records, verdicts=()):
    live = [SourceRecord(name, name.partition("/")[0], False, each) for name, each in records.items() if each]
    return set(map(frozenset, resolve_records(live, verdicts).clusters()))


def page_address(resolver):
    return re.search(r"The page is at (\S+)/", resolver.says("The page is at").log)[1]


def ask(address, path, body=None, **headers):
    """The status, and the answer's JSON or text."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    if isinstance(body, dict):
        body, headers = json.dumps(body).encode(), {"Content-Type": "application/json"} | headers
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = opener.open(urllib.request.Request(address + path, body, headers), timeout=60)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        text = response.read().decode()
    return response.status, json.loads(text) if "json" in response.headers["Content-Type"] else text
