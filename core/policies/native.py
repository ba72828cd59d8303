"""Our own policy format: a safetensors file with the graph as JSON in its metadata."""

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ConfigDict

from core.policies.graph import Graph, Node, Origin

_KEY = "flare_policy"


class _Header(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: int
    input: str
    input_shape: tuple[int, ...]
    output: str
    nodes: tuple[Node, ...]
    origin: Origin


def write_native(graph: Graph) -> bytes:
    """Tensors keep their types."""
    header = _Header(
        version=1,
        input=graph.input,
        input_shape=graph.input_shape,
        output=graph.output,
        nodes=graph.nodes,
        origin=graph.origin,
    )
    tensors = {name: np.asarray(value, order="C") for name, value in graph.tensors.items()}
    return safetensors.numpy.save(tensors, metadata={_KEY: header.model_dump_json()})
