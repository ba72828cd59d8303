"""What is still to be done to a network's outputs to make them continuous actions."""

from dataclasses import replace

from flare.actions import Continuous
from flare.core.policies.action_range import output_limits, scaled_to
from flare.core.policies.building import Builder
from flare.core.policies.graph import Graph
from flare.core.policies.inference.options import Option, number, one_of, word
from flare.formats.reading import Choices

_OUTPUTS = ("actions", "unit", "pre_tanh")
"""They are only clipped; they run from -1 to 1, and are scaled; or they first pass a tanh."""


def with_actions(graph: Graph, choices: Choices, actions: Continuous) -> Graph:
    outputs, builder = word(choices, "outputs", _OUTPUTS), Builder.after(graph)
    if outputs == "actions":
        return replace(graph, continuous=actions)
    if limit := number(choices, "clip_mean", 0, least=0):
        builder.add("Clip", min=-limit, max=limit)
    if outputs == "pre_tanh":
        builder.add("Tanh")
    return scaled_to(builder.graph(), actions)


def graph_outputs(graph: Graph, actions: Continuous) -> list[Option]:
    """An exported actor that ends between -1 and 1 usually leaves the scaling to its caller."""
    is_unit_task = {*actions.low, *(-end for end in actions.high)} == {-1}
    if output_limits(graph) == (-1, 1) and actions.is_bounded and not is_unit_task:
        return one_of("outputs", {"unit": 0, "actions": 2})
    return [Option(0, {})]


def checkpoint_outputs(stated: Choices) -> list[Option]:
    """Weights do not show whether a tanh follows them."""
    limit = {"clip_mean": stated["clip_mean"]} if "clip_mean" in stated else {}
    options = one_of("outputs", {"actions": 0, "pre_tanh": 0.5})
    return [option._replace(choices=option.choices | limit) for option in options]
