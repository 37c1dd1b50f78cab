"""Sorted trees (treaps) in which each node also knows the extremes of all that is below it.

A search uses those extremes to pass over whole branches: no job in them can be first, or short or small enough.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridharvest.simulator.engine.compiling import compiled, inlined
from gridharvest.simulator.engine.tables import Array, Index, Table, table_of

NO_NODE = 0


@dataclass
class TreeNode:
    item: Index
    """What the node stands for."""
    order: float
    """Nodes are sorted by this, and then by `turn`."""
    turn: int
    key: float
    limit: float
    low_memory: int
    high_memory: int
    least_turn: int
    """This and the next four are the extremes of the fields above, over the node and all below it."""
    least_key: float
    least_limit: float
    least_memory: int
    most_memory: int
    parent: Index
    left: Index
    right: Index


class Forest(NamedTuple):
    """Trees that draw on one stock of nodes."""

    nodes: Table[TreeNode]
    """Node 0 is no node. Its `item` is the first unused one, and each of those names the next in the same way."""
    roots: Array
    keeps_extremes: bool


def new_forest(trees: int, most_nodes: int, keeps_extremes: bool = True) -> Forest:
    """Return so many empty trees, which together can hold `most_nodes`."""
    nodes = table_of(TreeNode, most_nodes + 2)
    nodes["item"][0] = 1
    nodes["least_key"][0] = nodes["least_limit"][0] = np.inf
    nodes["least_turn"][0] = nodes["least_memory"][0] = np.iinfo(np.int64).max
    return Forest(nodes, np.zeros(trees, np.int32), keeps_extremes)


@compiled
def new_node(forest: Forest, item: int, order: float, turn: int) -> int:
    """Return a node that is in no tree. Set its other fields, if they matter, before you `insert` it."""
    index = forest.nodes[0].item
    node = forest.nodes[index]
    # A node that was never used holds 0, and is followed by more of its kind.
    forest.nodes[0].item = node.item or index + 1
    node.item = item
    node.order = order
    node.turn = turn
    return index


@compiled
def insert(forest: Forest, tree: int, index: int) -> None:
    nodes = forest.nodes
    node = nodes[index]
    node.left = node.right = node.parent = NO_NODE
    below = forest.roots[tree]
    to_the_left = False
    while below:
        node.parent = below
        other = nodes[below]
        to_the_left = node.order < other.order or (node.order == other.order and node.turn < other.turn)
        below = other.left if to_the_left else other.right
    if not node.parent:
        forest.roots[tree] = index
    elif to_the_left:
        nodes[node.parent].left = index
    else:
        nodes[node.parent].right = index
    while node.parent and _height(index) > _height(node.parent):
        _lift(forest, tree, index)
    _gather(forest, index)
    refresh(forest, node.parent)


@compiled
def remove(forest: Forest, tree: int, index: int) -> None:
    """Take the node out of its tree, and return it to the stock."""
    nodes = forest.nodes
    node = nodes[index]
    top = node.parent
    while node.left and node.right:
        _lift(forest, tree, node.left if _height(node.left) > _height(node.right) else node.right)
    above = node.parent
    _replace(forest, tree, index, node.left or node.right)
    while above != top:
        _gather(forest, above)
        above = nodes[above].parent
    refresh(forest, top)
    node.item = nodes[0].item
    nodes[0].item = index


@inlined
def refresh(forest: Forest, index: int) -> None:
    """Bring the extremes up to date, from a node whose own fields have changed to the root."""
    while index and _gather(forest, index):
        index = forest.nodes[index].parent


@compiled
def first_above(forest: Forest, tree: int, order: float) -> int:
    """Return the first node whose order is above this one, or NO_NODE."""
    found = NO_NODE
    index = forest.roots[tree]
    while index:
        if forest.nodes[index].order > order:
            found = index
            index = forest.nodes[index].left
        else:
            index = forest.nodes[index].right
    return found


@compiled
def last_up_to(forest: Forest, tree: int, order: float) -> int:
    """Return the last node whose order is not above this one, or NO_NODE."""
    found = NO_NODE
    index = forest.roots[tree]
    while index:
        if forest.nodes[index].order <= order:
            found = index
            index = forest.nodes[index].right
        else:
            index = forest.nodes[index].left
    return found


@inlined
def neighbour(forest: Forest, index: int, forwards: bool) -> int:
    """Return the next node in order, or the one before, or NO_NODE."""
    nodes = forest.nodes
    below = nodes[index].right if forwards else nodes[index].left
    if below:
        while below:
            index = below
            below = nodes[index].left if forwards else nodes[index].right
        return index
    parent = nodes[index].parent
    while parent and (nodes[parent].right == index) == forwards:
        index = parent
        parent = nodes[index].parent
    return parent


@compiled
def _height(index: int) -> int:
    """Return a number that looks random. A node stays above those with lower ones, which keeps the tree shallow."""
    mixed = (index * 0x1E3779B1) & 0xFFFFFFFF
    return ((mixed ^ (mixed >> 15)) * 0x2C1B3C6D) & 0xFFFFFFFF


@inlined
def _lift(forest: Forest, tree: int, index: int) -> None:
    """Rotate the node above its parent."""
    nodes = forest.nodes
    node = nodes[index]
    parent_index = node.parent
    parent = nodes[parent_index]
    _replace(forest, tree, parent_index, index)
    if parent.left == index:
        moved = parent.left = node.right
        node.right = parent_index
    else:
        moved = parent.right = node.left
        node.left = parent_index
    nodes[moved].parent = parent_index
    parent.parent = index
    _gather(forest, parent_index)


@compiled
def _replace(forest: Forest, tree: int, old: int, new: int) -> None:
    """Hang `new` where `old` hangs."""
    nodes = forest.nodes
    parent = nodes[old].parent
    nodes[new].parent = parent
    if not parent:
        forest.roots[tree] = new
    elif nodes[parent].left == old:
        nodes[parent].left = new
    else:
        nodes[parent].right = new


@inlined
def _gather(forest: Forest, index: int) -> bool:
    """Work out a node's extremes from its children's. Return whether they changed."""
    if not forest.keeps_extremes:
        return False
    node = forest.nodes[index]
    left = forest.nodes[node.left]
    right = forest.nodes[node.right]
    before = node.least_turn, node.least_key, node.least_limit, node.least_memory, node.most_memory
    node.least_turn = min(node.turn, left.least_turn, right.least_turn)
    node.least_key = min(node.key, left.least_key, right.least_key)
    node.least_limit = min(node.limit, left.least_limit, right.least_limit)
    node.least_memory = min(node.low_memory, left.least_memory, right.least_memory)
    node.most_memory = max(node.high_memory, left.most_memory, right.most_memory)
    return before != (node.least_turn, node.least_key, node.least_limit, node.least_memory, node.most_memory)
