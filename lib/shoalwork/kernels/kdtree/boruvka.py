"""The steps of Borůvka's minimum spanning tree, in which every component takes its shortest edge to another.

An edge's length is the *mutual reachability* of its ends: the largest of their distance and their core distances.
All lengths are squared.
"""

from typing import Any, NamedTuple

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.kernels.jit import strict_helper, strict_kernel
from shoalwork.kernels.kdtree.packets import (
    distances_to_node,
    distances_to_point,
    fill_packet,
    new_packet,
    point_range,
    push_nearer_last,
    vector_in,
)
from shoalwork.kernels.kdtree.tree import LEFT, MAX_DEPTH, KDTree
from shoalwork.kernels.kdtree.union_find import find_root, join, number_groups
from shoalwork.kernels.simd.vectors import (
    PACKET_LANES,
    absolute,
    lanes_less,
    maximum,
    splat,
    store_to,
    subtract,
    where_less,
)

_NONE = _MIXED = -1
_LIMIT, _FLOOR, _COMPONENT, _TARGET = range(4)
_RECENT_COMPONENTS = 1024


class Forest(NamedTuple):
    """The state between rounds. The first four arrays have an entry for each point, and the others for each node."""

    cores: Array
    components: Array
    """int32, numbered from 0."""
    targets: Array
    """int32: the other end of the point's shortest edge out of its component, or _NONE if that is not known."""
    lengths: Array
    """The length of that edge, or else a lower bound on it."""
    node_components: Array
    """int32: the component of all the node's points, or _MIXED."""
    node_cores: Array
    """The least core distance among them."""

    @classmethod
    def of_single_points(cls, tree: KDTree, cores: Array) -> Forest:
        n_points, n_nodes = len(cores), len(tree.nodes)
        components, targets = np.arange(n_points, dtype=np.int32), np.full(n_points, _NONE, np.int32)
        return cls(cores, components, targets, cores.copy(), np.empty(n_nodes, np.int32), np.empty(n_nodes))


def start_round(tree: KDTree, forest: Forest, n_components: int) -> Array:
    """Update the nodes, and return for each component the length of its shortest known edge, or infinity.

    The largest component gets -1, and so sits the round out: it would search longest, and the others will reach it.
    """
    bounds, sizes = np.full(n_components, np.inf), np.zeros(n_components, np.int32)
    _start_round(tree, forest, bounds, sizes)
    bounds[sizes.argmax()] = -1.0
    return bounds


def search_edges(tree: KDTree, forest: Forest, bounds: Array, leaves: Array) -> None:
    """Find the shortest edge of each point of `leaves` that may beat its component's bound.

    It writes only to those points' entries, and reads no other's, so that threads cannot affect each other's ties.
    """
    scratch = new_packet(tree.points.shape[1]), new_packet(4), np.empty(MAX_DEPTH + 2, np.intp)
    _search_edges(tree, leaves, forest, bounds, np.full((_RECENT_COMPONENTS, 2), -1.0), *scratch)


def merge_components(forest: Forest, bounds: Array, ends: Array, lengths: Array) -> int:
    """Join each component along its shortest edge, renumber them, and return the number of new edges.

    The edges go to the start of `ends`, `(n, 2)` int32, and of `lengths`.
    """
    sources, parents = np.full(len(bounds), _NONE, np.int32), np.arange(len(bounds), dtype=np.int32)
    n_edges = _merge_components(forest, bounds, sources, parents, ends, lengths)
    number_groups(parents)
    parents.take(forest.components, out=forest.components, mode="clip")
    return n_edges


@strict_kernel
def _start_round(tree: KDTree, forest: Forest, bounds: Array, sizes: Array) -> None:
    cores, components, targets, lengths, node_components, node_cores = forest
    for point in range(len(cores)):
        component, target = np.uint32(components[point]), targets[point]
        sizes[component] += 1
        if target != _NONE:
            if components[np.uint32(target)] == component:
                targets[point] = _NONE
            else:
                bounds[component] = min(bounds[component], lengths[point])
    for node in range(len(tree.nodes) - 1, -1, -1):
        left = tree.nodes[node, LEFT]
        if left:
            shared, core = node_components[left], min(node_cores[left], node_cores[left + 1])
            is_mixed = shared != node_components[left + 1]
        else:
            start, stop = point_range(tree, node)
            shared, core, is_mixed = components[start], np.inf, False
            for point in range(start, stop):
                is_mixed, core = is_mixed | (components[np.uint64(point)] != shared), min(core, cores[np.uint64(point)])
        node_components[node], node_cores[node] = _MIXED if is_mixed else shared, core


@strict_kernel
def _search_edges(
    tree: KDTree, leaves: Array, forest: Forest, bounds: Array, recent: Array, packet: Array, state: Array, stack: Array
) -> None:
    """`recent` remembers the edges that this call has found, as a component and a length in a slot of its choosing."""
    components, targets, lengths = forest.components, forest.targets, forest.lengths
    for leaf in leaves:
        (start, stop), n_searching = point_range(tree, leaf), 0
        for lane in range(PACKET_LANES):
            state[_LIMIT, lane], state[_TARGET, lane] = -1.0, _NONE
        for lane in range(stop - start):
            point = np.uint64(start + lane)
            component = np.uint32(components[point])
            slot = component % _RECENT_COMPONENTS
            bound = recent[slot, 1] if recent[slot, 0] == component else bounds[component]
            is_searching = (targets[point] == _NONE) & (lengths[point] < bound)
            state[_LIMIT, lane], n_searching = bound if is_searching else -1.0, n_searching + is_searching
            state[_FLOOR, lane], state[_COMPONENT, lane] = lengths[point], component
        if not n_searching:
            continue
        fill_packet(tree, start, stop, packet)
        _walk(tree, forest, (start + stop) // 2, packet, state, stack)
        for lane in range(stop - start):
            if state[_LIMIT, lane] >= 0:
                point = np.uint64(start + lane)
                lengths[point], targets[point] = state[_LIMIT, lane], state[_TARGET, lane]
                slot = np.uint32(components[point]) % _RECENT_COMPONENTS
                if recent[slot, 0] != components[point] or lengths[point] < recent[slot, 1]:
                    recent[slot, 0], recent[slot, 1] = components[point], lengths[point]


@strict_helper
def _walk(tree: KDTree, forest: Forest, middle: int, packet: Array, state: Array, stack: Array) -> None:
    """Lower each lane's _LIMIT to its shortest edge out of its _COMPONENT, none of which is shorter than its _FLOOR."""
    stack[0], depth = 0, 1
    while depth:
        node, depth = stack[depth - 1], depth - 1
        limits = vector_in(state, _LIMIT)
        floors = _edge_floors(state, forest.node_cores[node], forest.node_components[node])
        if not (
            lanes_less(floors, limits) and lanes_less(maximum(distances_to_node(packet, tree, node), floors), limits)
        ):
            continue
        if tree.nodes[node, LEFT]:
            depth = push_nearer_last(stack, depth, tree, node, middle)
            continue
        targets = vector_in(state, _TARGET)
        first, end = point_range(tree, node)
        for target in range(first, end):
            floors = _edge_floors(state, forest.cores[np.uint64(target)], forest.components[np.uint64(target)])
            edges = maximum(distances_to_point(packet, tree, target), floors)
            targets = where_less(edges, limits, splat(target, edges), targets)
            limits = where_less(edges, limits, edges, limits)
        store_to(state, _LIMIT * PACKET_LANES, limits)
        store_to(state, _TARGET * PACKET_LANES, targets)


@strict_helper
def _edge_floors(state: Array, core: float, component: int) -> Any:
    """Return each lane's least edge to a point with this core distance, which is infinite within its component."""
    cores = vector_in(state, _FLOOR)
    gaps = absolute(subtract(vector_in(state, _COMPONENT), splat(component, cores)))
    return where_less(gaps, splat(0.5, cores), splat(np.inf, cores), maximum(cores, splat(core, cores)))


@strict_kernel
def _merge_components(
    forest: Forest, bounds: Array, sources: Array, parents: Array, ends: Array, lengths: Array
) -> int:
    components, targets, n_edges = forest.components, forest.targets, 0
    for point in range(len(components)):
        component = np.uint32(components[point])
        if targets[point] != _NONE and forest.lengths[point] <= bounds[component]:
            bounds[component], sources[component] = forest.lengths[point], point
    for owner in range(len(sources)):
        source = sources[owner]
        if source != _NONE:
            a, b = find_root(parents, owner), find_root(parents, components[targets[source]])
            if a != b:  # equal edges can close a cycle, from which any one may be dropped
                join(parents, a, b)
                ends[n_edges, 0], ends[n_edges, 1], lengths[n_edges] = source, targets[source], bounds[owner]
                n_edges += 1
    return n_edges
