import importlib
import json
import re
import shutil
import subprocess
import urllib.parse
import urllib.request
from collections import Counter
from contextlib import suppress

import pytest
import yaml
from prometheus_client import generate_latest

from snapstream.brokers.apache import free_port
from snapstream.cli.main import build_command
from snapstream.cli.settings import bind_variables
from tests.support.needs import ROOT, need
from tests.support.samples import rows
from tests.support.system import wait_for

DEPLOY = ROOT / "deploy"
MONITORING = DEPLOY / "monitoring"
TEXT = "\n".join(path.read_text() for path in DEPLOY.rglob("*") if path.is_file())


def metric_names(text):
    names = set(re.findall(r"snapstream_[a-z_]+", text)) - {"snapstream_client"}  # That is a wheel.
    return {re.sub("_(bucket|sum|count)$", "", name) for name in names}


def test_the_metrics_in_deploy_exist_and_the_docs_list_them_all():
    for path in [*ROOT.glob("snapstream/**/*.py"), *ROOT.glob("trainer/**/*.py")]:
        if "prometheus_client" in path.read_text():
            importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    exported = metric_names(generate_latest().decode())
    assert metric_names(TEXT) <= exported
    assert metric_names("\n".join(page.read_text() for page in ROOT.glob("docs/*.md"))) == exported


def test_the_commands_and_settings_in_deploy_exist():
    root = build_command()
    assert set(re.findall(r"SNAPSTREAM_[A-Z_]+", TEXT)) <= bind_variables(root)
    calls = [json.loads(found) for found in re.findall(r"(?:command:|args:|\nCMD) (\[.*\])", TEXT)]
    roles = {"topics", "trainer", "worker", "match", "resolver", "link", "follow"}
    assert Counter(words[0] for words in calls) == Counter([*roles, *roles, "trainer", "worker"])
    for words in calls:
        command = root
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("snapstream", words)


def test_scaling_is_capped_at_the_partition_count():
    scaling, topics = (
        yaml.safe_load((DEPLOY / f"kubernetes/{name}.yaml").read_text()) for name in ("scaling", "topics")
    )
    assert (
        str(scaling["spec"]["maxReplicaCount"])
        == topics["spec"]["template"]["spec"]["containers"][0]["args"][-1]
    )


def test_keda_is_given_a_name_that_resolves_from_its_own_namespace():
    settings = yaml.safe_load((DEPLOY / "kubernetes/kustomization.yaml").read_text())
    broker = dict(each.split("=") for each in settings["configMapGenerator"][0]["literals"])[
        "SNAPSTREAM_BROKER"
    ]
    assert ".svc" in broker


@pytest.fixture
def prometheus_tools():
    need(shutil.which("promtool") and shutil.which("prometheus"), "needs prometheus and promtool")


def test_promtool_accepts_the_settings_and_the_rules_fire(prometheus_tools):
    subprocess.run(["promtool", "check", "config", MONITORING / "prometheus.yml"], check=True)
    subprocess.run(["promtool", "test", "rules", MONITORING / "alerts.test.yml"], check=True)


def test_prometheus_scrapes_a_worker_and_runs_the_dashboard_s_queries(prometheus_tools, system, live):
    worker, address = system.start("worker"), f"127.0.0.1:{free_port()}"
    scrape = {
        "job_name": "worker",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [f"127.0.0.1:{worker.port}"]}],
    }
    (system.folder / "prometheus.yml").write_text(yaml.dump({"scrape_configs": [scrape]}))
    system.spawn(
        "prometheus",
        f"--config.file={system.folder}/prometheus.yml",
        f"--storage.tsdb.path={system.folder}/series",
        f"--web.listen-address={address}",
    )
    system.send(range(9), rows(9))

    def query(expression):
        with urllib.request.urlopen(
            f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        ) as answer:
            return json.load(answer)["data"]["result"]

    def scraped():
        with suppress(OSError):
            return query("snapstream_records_in_total == 9")

    wait_for(scraped, "a scrape")
    for panel in json.loads((MONITORING / "dashboard.json").read_text())["panels"]:
        query(panel["targets"][0]["expr"])
    subprocess.run(["promtool", "check", "metrics"], input=worker.get("/metrics")[1], text=True, check=True)
