"""The ``input_scale_`` of a network that has learned its nodes. Pickles name this module."""

from collections.abc import Mapping
from typing import Any

from kforward._base.hints import Self


class ScaleAndNodes(tuple[Any, Any]):
    """The tuple (centre, scale), which also hands the nodes on: networks that are given one
    ``input_scale`` can merge."""

    layout: tuple[int, int]  # n_layers and n_nodes
    nodes: Mapping[str, Any]  # As the core names them.
    encoder: dict[str, Any] | None  # As it is saved. It says which feature a category has.

    def __new__(
        cls,
        centre: Any,
        scale: Any,
        layout: tuple[int, int],
        nodes: Mapping[str, Any],
        encoder: dict[str, Any] | None,
    ) -> Self:
        own = super().__new__(cls, (centre, scale))
        own.layout, own.nodes, own.encoder = layout, nodes, encoder
        return own

    def __getnewargs__(self) -> tuple[Any, ...]:
        return (*self, self.layout, self.nodes, self.encoder)
