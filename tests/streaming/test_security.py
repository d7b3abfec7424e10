"""TLS, mutual TLS, SASL and the documented ACLs, against a real broker that demands them."""

import base64
import json
import re
import shutil
import subprocess
import time

import numpy as np
import psutil
import pytest
from confluent_kafka import admin

from snapstream import Connection
from snapstream.brokers.apache import ApacheKafka, can_run, free_port
from snapstream.errors import BrokerError, SettingsError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.options import confluent_options, kafka_python_options
from snapstream.worker.bulk.client import aiokafka_options
from tests.support.needs import ROOT, need
from tests.support.samples import rows, save_graph, small_graph
from tests.support.system import System, wait_for

PASSWORD = "correct-horse-battery"
ROLES = ["producer", "worker", "trainer", "matcher", "resolver", "linker"]
PORTS = {name: free_port() for name in ("TLS", "MUTUAL", "SASL")}


def token():
    # In whole seconds, or the broker may round it to a moment that has not yet come.
    claims = {"sub": "admin", "iat": int(time.time()), "exp": time.time() + 3600}
    parts = [
        base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in ({"alg": "none"}, claims)
    ]
    return b".".join([*parts, b""]).decode()


def make_certificates(folder):
    def certify(name, *more):
        command = (
            f"openssl req -x509 -newkey rsa:2048 -days 2 -subj /CN={name} -keyout {name}.key -out {name}.pem"
        )
        subprocess.run([*command.split(), *more], cwd=folder, check=True, capture_output=True)

    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    certify("ca", "-nodes", "-addext", "keyUsage=keyCertSign")
    certify("broker", "-nodes", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    certify("client", "-passout", f"pass:{PASSWORD}", *signed)
    (folder / "store.pem").write_text(
        (folder / "broker.key").read_text() + (folder / "broker.pem").read_text()
    )
    (folder / "password").write_text(PASSWORD + "\n")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    need(can_run() and shutil.which("openssl"), "needs java, mvn and openssl")
    made = tmp_path_factory.mktemp("secured")
    make_certificates(made)
    return made


@pytest.fixture(scope="module")
def secured(folder):
    users = " ".join(f'user_{name}="{PASSWORD}"' for name in ["admin", *ROLES])
    module = "org.apache.kafka.common.security.{} required {};".format
    scram = module("scram.ScramLoginModule", "")
    logins = {
        "plain": module("plain.PlainLoginModule", users),
        "scram-sha-256": scram,
        "scram-sha-512": scram,
        "oauthbearer": module("oauthbearer.OAuthBearerLoginModule", 'unsecuredLoginStringClaim_sub="broker"'),
    }
    settings = {
        "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in PORTS.items()),
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,"
        "TLS:SSL,MUTUAL:SSL,SASL:SASL_SSL",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "store.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": ",".join(logins).upper(),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:admin;User:CN=client",
    } | {f"listener.name.sasl.{name}.sasl.jaas.config": login for name, login in logins.items()}
    with (
        ApacheKafka(folder, settings=settings, frugal=True) as broker,
        System(broker.address, folder, partitions=0) as system,
    ):
        for mechanism in (admin.ScramMechanism.SCRAM_SHA_256, admin.ScramMechanism.SCRAM_SHA_512):
            info = admin.ScramCredentialInfo(mechanism, 4096)
            upsertion = admin.UserScramCredentialUpsertion("admin", info, PASSWORD.encode())
            system.admin.alter_user_scram_credentials([upsertion])["admin"].result()
        yield broker


def settings_for(way, folder, user="admin"):
    listener, more = {
        "TLS": ("TLS", {}),
        "mutual TLS": (
            "MUTUAL",
            {
                "tls_cert_file": folder / "client.pem",
                "tls_key_file": folder / "client.key",
                "tls_key_password": PASSWORD,
            },
        ),
        "PLAIN": ("SASL", {"sasl_username": user, "sasl_password": PASSWORD}),
        "SCRAM-SHA-256": ("SASL", {"sasl_username": user, "sasl_password": PASSWORD}),
        "SCRAM-SHA-512": ("SASL", {"sasl_username": user, "sasl_password_file": folder / "password"}),
        "OAUTHBEARER": (
            "SASL",
            {"sasl_token_provider": "tests.streaming.test_security:token", "sasl_extensions": "pool=a1"},
        ),
    }[way]
    more |= {"sasl_mechanism": way} if listener == "SASL" else {}
    settings = {"broker": f"127.0.0.1:{PORTS[listener]}", "tls_ca_file": folder / "ca.pem", **more}
    return {name: str(value) for name, value in settings.items()}


def variables(settings):
    return {f"SNAPSTREAM_{name.upper()}": value for name, value in settings.items()} | {
        "PYTHONPATH": str(ROOT)
    }


@pytest.mark.parametrize(
    "way", ["TLS", "mutual TLS", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]
)
def test_a_worker_and_a_matcher_run_over(way, secured, folder, tmp_path, stream_models):
    """A worker and a matcher use every client library, and every kind of connection."""
    with System(secured.address, tmp_path, partitions=1) as system:
        worker = system.start("worker", "--log-level", "debug", env=variables(settings_for(way, folder)))
        system.publish(stream_models[0])
        system.send(range(30_000), rows(30_000))  # So that one answer spans many TLS records.
        wait_for(lambda: system.count("lp") >= 30_000 or not worker.alive, "the arrivals")
        assert system.count("lp") == 30_000, worker.log
        listening = psutil.Process(worker.pid).net_connections()
        assert {each.laddr.ip for each in listening if each.status == "LISTEN"} == {"127.0.0.1"}
        matcher = system.start("match", "--log-level", "debug", env=variables(settings_for(way, folder)))
        wait_for(lambda: system.count("matches") or not matcher.alive, "matches")
        assert matcher.alive, matcher.log
        assert PASSWORD not in worker.log + matcher.log


def test_sasl_extensions_reach_every_client_library(secured, folder):
    """The broker's validator accepts any extension, so the libraries' own hooks are asked."""
    connection = Connection(**settings_for("OAUTHBEARER", folder) | {"sasl_extensions": "pool=a1, cluster=b"})
    providers = [
        each(connection)["sasl_oauth_token_provider"] for each in (kafka_python_options, aiokafka_options)
    ]
    found = [*(each.extensions() for each in providers), confluent_options(connection)["oauth_cb"]("")[3]]
    assert found == [{"pool": "a1", "cluster": "b"}] * 3


@pytest.mark.parametrize(
    ("way", "change", "cause"),
    [
        ("TLS", {"tls_ca_file": "", "security_protocol": "SSL"}, "certificate verify failed"),
        ("TLS", {"broker": f"localhost:{PORTS['TLS']}"}, "certificate verify failed"),
        ("TLS", {"tls_ca_file": ""}, "over PLAINTEXT"),
        ("mutual TLS", {"tls_cert_file": "", "tls_key_file": ""}, "Cannot connect"),
        ("mutual TLS", {"tls_key_password": "wrong-horse"}, "Cannot load the TLS files"),
        ("PLAIN", {"sasl_password": "wrong-horse"}, "Invalid username or password"),
        ("PLAIN", {"security_protocol": "SSL"}, "does not use SASL"),
    ],
)
def test_a_refused_connection_names_its_cause_and_no_secret(way, change, cause, secured, folder):
    with pytest.raises((BrokerError, SettingsError), match=cause) as refused:
        Cluster(Connection(**settings_for(way, folder) | change))
    assert "horse" not in str(refused.value) + repr(Connection(**settings_for(way, folder)))


def documented_acls(system):
    page = (ROOT / "docs/operating.md").read_text()
    for role in ROLES:
        reads, writes, groups = re.search(rf"^\| {role} \|(.*)\|(.*)\|(.*)\|$", page, re.MULTILINE).groups()
        for operation, names in (("READ", reads), ("WRITE", writes), ("DESCRIBE_CONFIGS", reads + writes)):
            yield from ((role, "TOPIC", system.topic(name), operation) for name in re.findall(r"\w+", names))
        for operation, name in re.findall(r"(\w+) (\w+)", groups):
            yield role, "GROUP", system.topic(name), operation.upper()


def test_each_role_works_with_the_documented_acls_and_says_what_it_is_denied(
    secured, folder, tmp_path, stream_models
):
    as_role = {role: variables(settings_for("PLAIN", folder, role)) for role in [*ROLES, "admin"]}
    with System(secured.address, tmp_path, partitions=0) as system:
        system.run("topics", "create", "--partitions", 2, env=as_role["admin"])
        assert "denies access" in system.run("worker", env=as_role["worker"], check=False).stderr
        acls = [
            admin.AclBinding(kind, name, "LITERAL", f"User:{role}", "*", operation, "ALLOW")
            for role, kind, name, operation in set(documented_acls(system))
        ]
        for created in system.admin.create_acls(acls).values():
            created.result()
        system.publish(stream_models[0])
        graph = save_graph(small_graph(), tmp_path / "graph")
        trainer = system.start(
            "trainer", "--state", tmp_path / "state", "--graph", graph, env=as_role["trainer"]
        )
        services = [
            trainer.says("agrees with"),
            system.start("worker", env=as_role["worker"]),
            system.start("match", env=as_role["matcher"]),
            system.start("resolver", "--state", tmp_path / "resolver", env=as_role["resolver"]),
            system.start("link", env=as_role["linker"]),
        ]
        np.save(tmp_path / "new.npy", rows(5))
        system.run("send", tmp_path / "new.npy", env=as_role["producer"])
        wait_for(lambda: system.count("links") >= 5 and system.count("resolved") >= 605, "the answers", 120)
        stream_models[1].save(tmp_path / "model")
        system.run("model", "publish", tmp_path / "model", env=as_role["admin"])
        trainer.says("agrees with", times=2)
        for command in (["status"], ["tail", "matches"], ["dlq", "replay"], ["model", "list"]):
            assert system.run(*command, env=as_role["admin"]).stdout
        assert not [service.log for service in services if re.search("WARNING|ERROR", service.log)]

        [revoked] = system.admin.delete_acls(
            [
                admin.AclBindingFilter(
                    "GROUP", system.connection.worker_group, "LITERAL", "User:worker", None, "ANY", "ANY"
                )
            ]
        ).values()
        revoked.result()
        system.send(["after"], rows(1))
        worker = services.pop(1)
        assert worker.exit_status() == 1
        assert "GroupAuthorizationFailed" in worker.log
        assert "Traceback" not in worker.log
        assert [service.stop() for service in services] == [0] * 4
