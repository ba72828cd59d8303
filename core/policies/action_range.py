"""The range of continuous actions, as files store it and as graphs are scaled to it."""

from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from flare.actions import Continuous
from flare.core.policies.building import Builder
from flare.core.policies.graph import Graph
from flare.formats.refusal import damaged

ONNX_PRODUCER, ONNX_RANGE_KEY = "flare-notary", "flare_action_range"
"""An ONNX file of ours has discrete actions unless its metadata gives a range."""
_KEEP_VALUES = ("Cast", "Flatten", "Identity", "Reshape", "RoundToBytes", "Squeeze", "Unsqueeze")


class StoredRange(BaseModel):
    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="strings")

    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def of(cls, actions: Continuous) -> Self:
        return cls(low=actions.low, high=actions.high)

    def space(self) -> Continuous:
        """Raises RefusalError."""
        try:
            return Continuous.between(self.low, self.high)
        except ValueError as error:
            raise damaged("its range of actions is no range") from error


def output_limits(graph: Graph) -> tuple[float, float] | None:
    """Where the graph ends in a tanh or a clip, the ends of what that lets through."""
    name = graph.output
    for node in reversed(graph.nodes):
        if node.outputs[0] != name:
            continue
        if node.op in _KEEP_VALUES:
            name = node.inputs[0]
            continue
        low, high = node.attributes.get("min"), node.attributes.get("max")
        if node.op == "Clip" and isinstance(low, int | float) and isinstance(high, int | float):
            return (low, high) if low < high else None
        return (-1, 1) if node.op == "Tanh" else None
    return None


def with_clipping(graph: Graph) -> Graph:
    """The graph that itself clips its outputs, as `Network.act` does."""
    if (actions := graph.continuous) is None:
        return graph
    builder = Builder.after(graph)
    if actions.is_bounded and len({*zip(actions.low, actions.high, strict=True)}) == 1:
        may_overshoot = any(node.op == "RoundToBytes" for node in graph.nodes)
        if may_overshoot or output_limits(graph) != (actions.low[0], actions.high[0]):
            builder.add("Clip", min=actions.low[0], max=actions.high[0])
    elif np.isfinite([actions.low, actions.high]).any():
        builder.add("Max", {"low": np.nan_to_num(np.array(actions.low, np.float32))})
        builder.add("Min", {"high": np.nan_to_num(np.array(actions.high, np.float32))})
    return builder.graph()


def scaled_to(graph: Graph, actions: Continuous) -> Graph:
    """From a graph whose outputs run from -1 to 1. Without bounds, they stay as they are."""
    builder = Builder.after(replace(graph, continuous=actions))
    if actions.is_bounded:
        low, high = np.array([actions.low, actions.high], np.float32) / 2
        if (high - low != 1).any():
            builder.add("Mul", {"scale": high - low})
        if (high + low).any():
            builder.add("Add", {"centre": high + low})
    return builder.graph()
