import re

import pytest

from snapstream.errors import SnapstreamError
from tests.support.samples import save_graph, small_graph
from trainer.demo.graph_report import Readback
from trainer.demo.pipeline import DemoPipeline
from trainer.demo.scenario import load_scenario


def test_the_demo_streams_held_out_acm_through_a_real_broker(system, shared_data):
    output = system.run("demo", shared_data / "graphs/acm").stdout
    assert "605 home" in output
    assert float(re.search(r"ACC ([\d.]+)", output)[1]) >= 89
    assert f"--prefix {system.connection.prefix}-demo-" in output
    assert system.count("entities") == 0


def test_missing_records_fail_the_demo(tmp_path, stream_models):
    scenario = load_scenario(save_graph(small_graph(), tmp_path), seed=0)
    with DemoPipeline(None) as pipeline, pytest.raises(SnapstreamError, match="counts disagree"):
        Readback(pipeline.cluster, scenario, stream_models[0]).prove()
