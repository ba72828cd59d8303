"""Reads an ONNX file as data. No ONNX runtime sees it, and no path in it is opened."""

from dataclasses import replace

from flare.actions import Continuous
from flare.core.policies.graph import Graph, Origin
from flare.core.policies.onnx_reader.external import ExternalData
from flare.core.policies.onnx_reader.lowering import Lowering
from flare.core.policies.onnx_reader.outputs import Outputs
from flare.core.policies.onnx_reader.parsing import parse
from flare.core.policies.onnx_reader.quantized import dequantized
from flare.core.policies.orientation import with_channels_first
from flare.core.policies.saved.unpacking import SideFiles
from flare.core.policies.tracing import checked
from flare.formats.profile import ActionKind

__all__ = ["read_onnx"]


def read_onnx(
    data: bytes, side_files: SideFiles, head: str | None, expected: ActionKind | None
) -> tuple[Graph, ActionKind | None]:
    """With the kind of action that the file shows. If it shows none, it is read as `expected`.

    `head` names the output that acts, if the user has said. Raises RefusalError.
    """
    model = dequantized(parse(data, ExternalData(side_files)))
    lowering = Lowering(model)
    outputs = Outputs(model, lowering, head)
    kind = outputs.stated_kind()
    is_continuous = (kind or expected) is ActionKind.CONTINUOUS
    output = lowering.as_row(outputs.actions() if is_continuous else outputs.scores())
    graph = lowering.tracer.graph(output, Origin(doubts=model.doubts))
    if is_continuous:
        actions = model.stated_range or Continuous.unbounded(lowering.value(output).numel())
        graph = checked(replace(graph, continuous=actions))
    return with_channels_first(graph) if _is_frame_stack_last(graph.input_shape) else graph, kind


def _is_frame_stack_last(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[0] == shape[1] >= 36 and shape[2] <= 8
