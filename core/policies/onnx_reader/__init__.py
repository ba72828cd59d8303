"""Reads an ONNX file as data. No ONNX runtime sees it, and no path in it is followed."""

from core.policies.graph import Graph, Origin
from core.policies.onnx_reader.lowering import Lowering
from core.policies.onnx_reader.parsing import parse
from core.policies.onnx_reader.tails import find_scores
from core.policies.orientation import with_channels_first

__all__ = ["is_onnx", "read_onnx"]


def is_onnx(data: bytes) -> bool:
    """ONNX has no magic number, but its first field is the IR version, a small integer."""
    return len(data) > 1 and data[0] == 0x08 and 0 < data[1] < 64


def read_onnx(data: bytes) -> Graph:
    """Raises RefusalError."""
    model = parse(data)
    lowering = Lowering(model)
    scores = lowering.as_row(find_scores(model, lowering))
    graph = lowering.tracer.graph(scores, Origin())
    return with_channels_first(graph) if _is_frame_stack_last(graph.input_shape) else graph


def _is_frame_stack_last(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[0] == shape[1] >= 36 and shape[2] <= 8
