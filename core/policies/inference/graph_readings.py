"""The readings of a file that holds a whole graph."""

from flare.core.policies.graph import Graph
from flare.core.policies.inference.inputs import fed_by, find_statistics, normalisings
from flare.core.policies.inference.options import USUAL, Option, overridden
from flare.core.policies.saved.contents import Contents
from flare.core.policies.tracing import checked
from flare.formats.reading import Choices
from flare.policy import Spaces


class GraphDraft:
    """Only what was done to its observations can be in doubt."""

    def __init__(
        self, graph: Graph, beside: Contents | None, spaces: Spaces | None, *, is_ours: bool
    ) -> None:
        """Without `spaces`, an input with several axes may be frames."""
        shape = spaces.shape if spaces else graph.input_shape
        self._graph, self.doubts = graph, graph.origin.doubts
        self._has_frames = spaces.has_frames if spaces else len(shape) > 1
        self._statistics = find_statistics(beside, shape) if beside else None
        before = graph.nodes[: graph.nodes.index(graph.layers[0])] if graph.layers else ()
        self._takes_raw = is_ours or any(node.op in ("Div", "Mul", "Sub") for node in before)

    def options(self, given: Choices) -> list[Option]:
        options = [Option(0, {})]
        if self._statistics and not self._takes_raw:
            options = normalisings(self._statistics, is_likely=True)
        elif self._has_frames and not self._takes_raw:
            options.append(Option(USUAL + 0.25, {"scale": "255"}, ("scale",)))
        keys = ("head", "scale", "shift", "frames", "statistics", "clip")
        stated = {key: given[key] for key in keys if key in given}
        return overridden([o._replace(choices=o.choices | stated) for o in options], stated)

    def graph(self, choices: Choices) -> Graph:
        fed = fed_by(self._graph, choices, self._statistics)
        return checked(fed) if len(fed.nodes) > len(self._graph.nodes) else self._graph
