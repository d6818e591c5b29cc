"""Graphs, and the captures that make them. Streams import this, so here a stream or a buffer is a Handle."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from . import _compiled, _host, native
from ._compiled import Launcher
from ._context import Context
from ._handle import Handle
from ._library import Shape, handle_array


class GraphNode(Handle):
    """A node of a graph. Once it is removed, calls on it fail."""

    __slots__ = ()
    KIND = native.CUH_KIND_GRAPH_NODE

    @property
    def raw(self) -> int:
        """The driver's CUgraphNode, valid while this handle is open."""
        return native.cuh_graph_node_raw(self)

    def remove(self) -> None:
        """Takes it out of its graph, and lets go of what it uses."""
        native.cuh_graph_node_remove(self)


class GraphExec(Handle):
    """A graph made ready to launch. It holds what its graph held, and so does each launch."""

    __slots__ = ()
    KIND = native.CUH_KIND_GRAPH_EXEC

    @property
    def raw(self) -> int:
        """The driver's CUgraphExec, valid while this handle is open."""
        return native.cuh_graph_exec_raw(self)

    def launch(self, stream: Handle) -> None:
        """Queues the graph's work on a Stream."""
        native.cuh_graph_exec_launch(self, stream)

    def update(self, graph: Graph) -> None:
        """Gives every node the work of its counterpart in `graph`, for later launches."""
        native.cuh_graph_exec_update(self, graph)


class Graph(Handle):
    """A graph. It holds every handle that its work uses. Each new node runs after the nodes `after`."""

    __slots__ = ()
    KIND = native.CUH_KIND_GRAPH

    def __init__(self, context: Context) -> None:
        """An empty graph, whose work will run in `context`."""
        self._own(native.cuh_graph_create(context))

    @property
    def raw(self) -> int:
        """The driver's CUgraph, valid while this handle is open."""
        return native.cuh_graph_raw(self)

    def clone(self) -> Graph:
        """A copy, which holds the same handles."""
        return Graph._take(native.cuh_graph_clone(self))

    def attach(self, value: object) -> None:
        """Keeps any object alive as long as the graph, or a later clone, executable or launch of it."""
        if (owner := _host.owner_of(value)) is not None:
            native.cuh_graph_attach(self, *handle_array([owner]))

    def add_kernel(
        self,
        kernel: Launcher,
        *arguments: Any,
        grid: Shape = 1,
        block: Shape = 1,
        shared_memory: int = 0,
        uses: Sequence[Handle] = (),
        after: Sequence[GraphNode] = (),
    ) -> GraphNode:
        """The arguments are those of `Kernel.launch`."""
        launch = kernel._for_graph(
            Context._take(native.cuh_graph_context(self)), arguments, grid, block, shared_memory, uses
        )
        config, *rest = launch.addresses()
        config_struct = native.cuh_launch_config.from_address(config)
        return self._add(native.cuh_graph_add_kernel, after, kernel, config_struct, *rest)

    def add_copy(self, target: Handle, source: Handle, *, after: Sequence[GraphNode] = ()) -> GraphNode:
        """Adds a copy of all of one Buffer to the start of another."""
        return self._add(native.cuh_graph_add_copy, after, target, 0, source, 0, _compiled.size(source))

    def add_fill(self, buffer: Handle, byte: int, *, after: Sequence[GraphNode] = ()) -> GraphNode:
        """Adds setting all of a Buffer's bytes to one value."""
        return self._add(native.cuh_graph_add_fill, after, buffer, 0, _compiled.size(buffer), byte)

    def add_host_function(
        self, function: Callable[[], object], *, after: Sequence[GraphNode] = ()
    ) -> GraphNode:
        """Adds a call on a thread of the driver's. It must not call CUDA."""
        return self._add(native.cuh_graph_add_host_function, after, *_host.callback(function))

    def add_event_record(self, event: Handle, *, after: Sequence[GraphNode] = ()) -> GraphNode:
        """Adds a record of an Event."""
        return self._add(native.cuh_graph_add_event_record, after, event)

    def add_event_wait(self, event: Handle, *, after: Sequence[GraphNode] = ()) -> GraphNode:
        """Adds a wait for an Event's latest record."""
        return self._add(native.cuh_graph_add_event_wait, after, event)

    def add_child_graph(self, child: Graph, *, after: Sequence[GraphNode] = ()) -> GraphNode:
        """Adds a copy of `child` as it is now."""
        return self._add(native.cuh_graph_add_child_graph, after, child)

    def _add(self, add: Callable[..., int], after: Sequence[GraphNode], *work: object) -> GraphNode:
        return GraphNode._take(add(self, *handle_array(after), *work))

    def instantiate(self, flags: int = 0) -> GraphExec:
        """`flags` are the driver's CUDA_GRAPH_INSTANTIATE_FLAG_ values."""
        return GraphExec._take(native.cuh_graph_instantiate(self, flags))


class GraphMemory(Handle):
    """Memory for captures. They reuse their temporaries, whose pages their graphs share."""

    __slots__ = ()
    KIND = native.CUH_KIND_GRAPH_MEMORY

    def __init__(self, device: int = 0) -> None:
        self._own(native.cuh_graph_memory_create(device))


class Capture:
    """What `Stream.capture` gives its `with` block."""

    _graph: Graph | None = None

    @property
    def graph(self) -> Graph:
        """The graph, once the block has ended well."""
        if self._graph is None:
            raise RuntimeError("the capture has not ended, or has failed")
        return self._graph
