import re
import signal

import psutil
import pytest

from snapstream.errors import SnapstreamError
from tests.support.needs import SNAPSTREAM
from tests.support.resolving import ask
from tests.support.samples import save_graph, small_graph
from tests.support.system import Process, wait_for
from trainer.demo.graph_report import Readback
from trainer.demo.pipeline import DemoPipeline
from trainer.demo.scenario import load_scenario


def test_the_demo_streams_held_out_acm_through_a_real_broker(system, shared_data):
    output = system.run("demo", shared_data / "graphs/acm").stdout
    assert "605 home" in output
    assert float(re.search(r"ACC ([\d.]+)", output)[1]) >= 89
    assert f"--prefix {system.connection.prefix}-demo-" in output
    assert system.count("entities") == 0


def test_the_demo_resolves_raw_papers_serves_its_page_and_leaves_no_process_behind(tmp_path):
    demo = Process([SNAPSTREAM, "demo", "--serve"], None, tmp_path / "demo.log")
    try:
        output = demo.says("Ctrl-C ends it", timeout=220).log
        assert float(re.search(r"F1 ([\d.]+)", output)[1]) >= 93
        assert "Predicted link, same_author" in output
        page = re.search(r"The page is at (\S+)/", output)[1]
        assert ask(page, "/api/overview")[1]["counts"]["records"] == 4910
        wait_for(lambda: ask(page, "/api/entity?id=acm/1")[1]["links"], "predicted links on the page")

        children = psutil.Process(demo.pid).children(recursive=True)
        demo.signal(signal.SIGINT)
        assert demo.exit_status(60) == 130
    finally:
        demo.kill()
    assert "Traceback" not in demo.log
    wait_for(lambda: not any(map(is_running, children)), "every process to end")


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_missing_records_fail_the_demo(tmp_path, stream_models):
    scenario = load_scenario(save_graph(small_graph(), tmp_path), seed=0)
    with DemoPipeline(None) as pipeline, pytest.raises(SnapstreamError, match="counts disagree"):
        Readback(pipeline.cluster, scenario, stream_models[0]).prove()
