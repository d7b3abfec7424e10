"""The demo of a graph folder: train on its known entities, and stream its arrivals."""

from collections.abc import Iterator
from contextlib import closing

from snapstream import progress
from snapstream.clients.producer import Producer
from snapstream.registry.registry import Registry
from trainer.demo.graph_report import Readback
from trainer.demo.pipeline import DemoPipeline, say
from trainer.demo.scenario import Scenario
from trainer.service.refresh import Recipe
from trainer.service.service import Service
from trainer.service.triggers import Policy
from trainer.training import train


def demo_graph(
    scenario: Scenario, pipeline: DemoPipeline, communities: int | None, seed: int
) -> Iterator[str]:
    say(f"Training on {scenario.known!r}.")
    with progress.shown():
        model = train(scenario.known, communities or scenario.classes, seed).model
    say(f"Publishing model {model.version}, and placing the known entities.")
    with Registry(pipeline.cluster) as registry:
        registry.upload(model)
        registry.order("publish", model.version)
    with closing(Service(pipeline.connection, pipeline.state / "trainer", Policy(), Recipe())) as trainer:
        trainer.run(scenario.known, once=True)

    arrivals = scenario.arrivals
    say(f"Streaming {len(arrivals.ids):,} arrivals through a worker, a matcher and the resolver.")
    pipeline.supervisor.start("worker")
    pipeline.supervisor.start("match")
    pipeline.supervisor.start("resolver", "--state", pipeline.state / "resolver", *pipeline.resolver_options)
    with Producer(pipeline.connection) as producer:
        producer.send_many(arrivals.ids, arrivals.features, arrivals.attrs)
    pipeline.wait()
    readback = Readback(pipeline.cluster, scenario, model)
    readback.prove(pipeline.hint)
    return readback.lines()
