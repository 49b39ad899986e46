"""An ONNX model as a list of nodes and a table of constants, which is easy to rewrite."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from spkdask.arrays import Array


@dataclass
class Node:
    kind: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    domain: str = ""

    @property
    def output(self) -> str:
        return self.outputs[0]


class Graph:
    """Nodes may be added in any order. Those that no output needs are left out of `serialised`."""

    def __init__(self, path: str) -> None:
        parsed = onnx.load(path, format="protobuf", load_external_data=False)
        self.constants = {t.name: numpy_helper.to_array(t) for t in parsed.graph.initializer}
        self.makers: dict[str, Node] = {}
        self.input = next(each for each in parsed.graph.input if each.name not in self.constants)
        self.output = parsed.graph.output[0].name
        self._opsets = {each.domain: each.version for each in parsed.opset_import}
        self._ir_version = max(parsed.ir_version, 4)
        self._numbers = count()
        for node in parsed.graph.node:
            attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
            if node.op_type == "Constant" and "value" in attributes:
                self.constants[node.output[0]] = numpy_helper.to_array(attributes["value"])
            elif node.op_type == "Identity" and node.input[0] in self.constants:
                self.constants[node.output[0]] = self.constants[node.input[0]]
            else:
                self.put(Node(node.op_type, [*node.input], [*node.output], attributes, node.domain))

    def put(self, node: Node) -> None:
        """Make `node` the source of its outputs, in place of any other."""
        self.makers |= dict.fromkeys(node.outputs, node)

    def add(self, kind: str, *inputs: str | Array | np.generic, **attributes: Any) -> str:
        """Add a node, and return its output's name. Arrays among `inputs` become constants."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        domain = attributes.pop("domain", "")
        self.put(node := Node(kind, names, [f"added/{next(self._numbers)}"], attributes, domain))
        return node.output

    def replace(self, name: str, by: str) -> None:
        self.put(Node("Identity", [by], [name]))

    def maker(self, name: str, *kinds: str) -> Node | None:
        """The node that computes `name`, if it is of one of these kinds."""
        node = self.makers.get(name)
        return node if node and node.kind in kinds else None

    def nodes(self, outputs: Iterable[str] = ()) -> list[Node]:
        """The nodes that `outputs` need, or else the model's own output, each after its inputs."""
        ordered: dict[str, Node] = {}
        pending = list(outputs) or [self.output]
        while pending:
            node = self.makers[pending[-1]]
            sources = [self.makers[name].output for name in node.inputs if name in self.makers]
            if waiting := [name for name in sources if name not in ordered]:
                pending += waiting
            else:
                ordered[node.output] = node
                pending.pop()
        return list(ordered.values())

    def readers(self) -> dict[str, list[Node]]:
        found = defaultdict(list)
        for node in self.nodes():
            for name in node.inputs:
                found[name].append(node)
        return found

    def serialised(self, outputs: Iterable[str] = ()) -> bytes:
        outputs = list(outputs) or [self.output]
        nodes = self.nodes(outputs)
        used = dict.fromkeys(name for n in nodes for name in n.inputs if name in self.constants)
        graph = helper.make_graph(
            [
                helper.make_node(n.kind, n.inputs, n.outputs, domain=n.domain, **n.attributes)
                for n in nodes
            ],
            "network",
            [self.input],
            [onnx.ValueInfoProto(name=name) for name in outputs],
            [numpy_helper.from_array(self.constants[name], name) for name in used],
        )
        opsets = {node.domain: 1 for node in nodes} | self._opsets
        return helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid(*each) for each in opsets.items()],
            ir_version=self._ir_version,
        ).SerializeToString()

    def _constant(self, value: Array | np.generic) -> str:
        self.constants[name := f"added/{next(self._numbers)}"] = np.asarray(value)
        return name
