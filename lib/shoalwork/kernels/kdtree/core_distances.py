"""Each point's core distance: the radius within which the points around it, itself included, reach a given weight."""

import math
from typing import Any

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
from shoalwork.kernels.simd.vectors import PACKET_LANES, lanes_less, lowest_bit, maximum, store_to, where_less

_LIMIT, _MASS, _CANDIDATE = range(3)
_DISTANCE, _WEIGHT = range(2)
_MAX_SORTED = 64


def write_core_distances(
    tree: KDTree, weights: Array, min_mass: float, max_neighbors: int, are_counts: bool, result: Array, leaves: Array
) -> None:
    """Write the squared core distances of the points of `leaves` to their places in `result`.

    Parameters
    ----------
    weights : (n_points,) float64
        Positive, and together at least `min_mass`.
    max_neighbors : int
        A number of points that surely weigh `min_mass`.
    are_counts : bool
        Whether all weights are whole numbers.
    result : (n_points,) float64
    """
    heaps, sizes = np.empty((PACKET_LANES, max_neighbors + 3, 2)), np.empty(PACKET_LANES, np.intp)
    scratch = new_packet(tree.points.shape[1]), new_packet(3), np.empty(MAX_DEPTH + 2, np.intp)
    nearest = new_packet(math.ceil(min_mass) if are_counts and min_mass <= _MAX_SORTED else 0)
    _core_distances(tree, leaves, weights, min_mass, result, nearest, heaps, sizes, *scratch)


@strict_kernel
def _core_distances(
    tree: KDTree,
    leaves: Array,
    weights: Array,
    min_mass: float,
    result: Array,
    nearest: Array,
    heaps: Array,
    sizes: Array,
    packet: Array,
    state: Array,
    stack: Array,
) -> None:
    """Walk the tree for each leaf. Each lane keeps its nearest points in a heap, with the farthest on top.

    If `nearest` has any vectors, they hold the sorted distances instead, so that all lanes are updated at once.
    `state` has a vector for each lane's _LIMIT (its core distance so far), _MASS (its heap's) and _CANDIDATE.
    """
    for leaf in leaves:
        start, stop = point_range(tree, leaf)
        fill_packet(tree, start, stop, packet)
        for lane in range(PACKET_LANES):
            state[_LIMIT, lane], state[_MASS, lane], sizes[lane] = np.inf if lane < stop - start else 0.0, 0.0, 0
            for rank in range(len(nearest)):
                nearest[rank, lane] = state[_LIMIT, lane]
        stack[0], depth = 0, 1
        while depth:
            node, depth = stack[depth - 1], depth - 1
            if not lanes_less(distances_to_node(packet, tree, node), vector_in(state, _LIMIT)):
                continue
            if tree.nodes[node, LEFT]:
                depth = push_nearer_last(stack, depth, tree, node, (start + stop) // 2)
                continue
            first, end = point_range(tree, node)
            for target in range(first, end):
                distances = distances_to_point(packet, tree, target)
                lanes = lanes_less(distances, vector_in(state, _LIMIT))
                if len(nearest):
                    for _ in range(int(min(weights[target], len(nearest))) if lanes else 0):
                        store_to(state, _LIMIT * PACKET_LANES, _insert_sorted(nearest, distances))
                    continue
                store_to(state, _CANDIDATE * PACKET_LANES, distances)
                while lanes:
                    nearer = lowest_bit(lanes)
                    lanes &= lanes - 1
                    # A far larger weight would take the others' digits with it when it leaves the heap.
                    _offer(heaps, sizes, state, nearer, min(weights[target], 2 * min_mass), min_mass)
        for lane in range(stop - start):
            result[start + lane] = state[_LIMIT, lane]


@strict_helper
def _insert_sorted(nearest: Array, distances: Any) -> Any:
    """Insert a distance in each lane of `nearest`, dropping the largest. Return those that are now the largest."""
    kept = distances
    for rank in range(len(nearest)):
        held = vector_in(nearest, rank)
        kept, distances = where_less(held, distances, held, distances), maximum(held, distances)
        store_to(nearest, rank * PACKET_LANES, kept)
    return kept


@strict_helper
def _offer(heaps: Array, sizes: Array, state: Array, signed_lane: int, weight: float, min_mass: float) -> None:
    """Add a lane's candidate to its heap, whose top is entry 1. Drop the farthest points while the rest suffice."""
    lane = np.uint64(signed_lane)
    heap, size = heaps[lane], sizes[lane]
    distance, mass = state[_CANDIDATE, lane], state[_MASS, lane] + weight
    if size and mass - heap[1, _WEIGHT] >= min_mass and distance < heap[1, _DISTANCE]:
        while True:
            mass -= heap[1, _WEIGHT]
            _replace_top(heap, size, distance, weight)
            if mass - heap[1, _WEIGHT] < min_mass:
                break
            distance, weight, size = heap[size, _DISTANCE], heap[size, _WEIGHT], size - 1
    else:
        size += 1
        _append(heap, size, distance, weight)
    sizes[lane], state[_MASS, lane] = size, mass
    state[_LIMIT, lane] = heap[1, _DISTANCE] if mass >= min_mass else np.inf


@strict_helper
def _replace_top(heap: Array, size: int, distance: float, weight: float) -> None:
    place = 1
    heap[np.uint64(size + 1), _DISTANCE] = -1.0  # so that a last child needs no test for a sibling
    while 2 * place <= size:
        child = 2 * place + (heap[np.uint64(2 * place + 1), _DISTANCE] > heap[np.uint64(2 * place), _DISTANCE])
        if heap[np.uint64(child), _DISTANCE] <= distance:
            break
        _put(heap, place, heap[np.uint64(child), _DISTANCE], heap[np.uint64(child), _WEIGHT])
        place = child
    _put(heap, place, distance, weight)


@strict_helper
def _append(heap: Array, size: int, distance: float, weight: float) -> None:
    place = size
    while place > 1 and heap[np.uint64(place >> 1), _DISTANCE] < distance:
        _put(heap, place, heap[np.uint64(place >> 1), _DISTANCE], heap[np.uint64(place >> 1), _WEIGHT])
        place >>= 1
    _put(heap, place, distance, weight)


@strict_helper
def _put(heap: Array, place: int, distance: float, weight: float) -> None:
    heap[np.uint64(place), _DISTANCE], heap[np.uint64(place), _WEIGHT] = distance, weight
