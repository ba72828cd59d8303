"""Reads an ONNX file as data. No ONNX runtime sees it, and no path in it is opened."""

from flare.core.policies.graph import Graph, Origin
from flare.core.policies.onnx_reader.external import ExternalData
from flare.core.policies.onnx_reader.lowering import Lowering
from flare.core.policies.onnx_reader.outputs import find_scores
from flare.core.policies.onnx_reader.parsing import parse
from flare.core.policies.orientation import with_channels_first
from flare.core.policies.saved.unpacking import Beside

__all__ = ["read_onnx"]


def read_onnx(data: bytes, beside: Beside, head: str | None) -> Graph:
    """`head` names the output that acts, if the user has said. Raises RefusalError."""
    model = parse(data, ExternalData(beside))
    lowering = Lowering(model)
    scores = lowering.as_row(find_scores(model, lowering, head))
    graph = lowering.tracer.graph(scores, Origin(doubts=model.doubts))
    return with_channels_first(graph) if _is_frame_stack_last(graph.input_shape) else graph


def _is_frame_stack_last(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[0] == shape[1] >= 36 and shape[2] <= 8
