import re
import signal
import subprocess

import psutil
import pytest

from snapstream.errors import SnapstreamError
from tests.support.needs import SNAPSTREAM
from tests.support.samples import save_graph, small_graph
from tests.support.system import wait_for
from trainer.demo.pipeline import demo_topics
from trainer.demo.report import Readback
from trainer.demo.scenario import load_scenario


def test_the_demo_streams_held_out_acm_through_a_real_broker(system, shared_data):
    output = system.run("demo", shared_data / "graphs/acm").stdout
    assert "605 home" in output
    assert float(re.search(r"ACC ([\d.]+)", output)[1]) >= 89
    assert f"--prefix {system.connection.prefix}-demo-" in output
    assert system.count("entities") == 0


def test_ctrl_c_leaves_no_process_behind(tmp_path):
    with subprocess.Popen(
        [SNAPSTREAM, "demo", save_graph(small_graph(60, 2), tmp_path)], stderr=subprocess.PIPE, text=True
    ) as demo:
        children = wait_for(
            lambda: len(found := psutil.Process(demo.pid).children()) == 2 and found, "the services"
        )
        demo.send_signal(signal.SIGINT)
        assert "Traceback" not in demo.communicate(timeout=30)[1]
    assert demo.returncode == 130
    assert not any(child.is_running() for child in children)


def test_missing_records_fail_the_demo(tmp_path, stream_models):
    scenario = load_scenario(save_graph(small_graph(), tmp_path), seed=0)
    with demo_topics(None) as cluster, pytest.raises(SnapstreamError, match="counts disagree"):
        Readback(cluster, scenario, stream_models[0]).prove()
