"""The shares of projects and users, from the share tree or from the functional policy."""

from collections.abc import Iterator

from gridharvest.adapters.backends.sge.rules.objects import Cell, Object
from gridharvest.adapters.backends.sge.rules.scheduler import ticket_policy
from gridharvest.adapters.rules import Listing, Rule, Share, Unmodelled
from gridharvest.common.errors import InputError

_ANY_USER = "default"
_DEEPEST = 50


def account_listing(origin: str, cell: Cell) -> Listing:
    """Return the shares of the policy that has the most tickets. Those of a user who is not listed are scaled to 1."""
    rules = _functional_shares(cell) if ticket_policy(cell) == "functional" else _Tree(cell).shares()
    return Listing("accounts", origin, list(rules))


def _rounded(shares: float) -> float:
    return float(f"{shares:.6g}")


def _functional_shares(cell: Cell) -> Iterator[Rule]:
    configuration = cell.single("configuration")
    of_new_user = configuration.number("auto_user_fshare") if configuration else 0
    for name, project in cell.named("project").items():
        if shares := project.number("fshare"):
            yield Share(account=name, shares=_rounded(shares / (of_new_user or 1)))
    # Users come and go by themselves, so only those who differ from a new one are listed.
    for name, user in cell.named("user").items():
        if (shares := user.number("fshare")) != of_new_user:
            yield Share(user=name, shares=_rounded(shares / (of_new_user or 1)))
    if not cell.has("project") or not cell.has("user"):
        yield Unmodelled(setting="fshare of projects or users (they were not listed)")


class _Tree:
    """A share tree. Jobs name a project and a user, so a user outside any project is lifted to the top."""

    def __init__(self, cell: Cell) -> None:
        self._nodes = cell.named("tree node")
        self._projects = cell.named("project")

    def shares(self) -> Iterator[Rule]:
        if not self._nodes:
            return
        root = self._root()
        at_top = [lifted for child in self._children(root) for lifted in self._lifted(child, child.number("shares"))]
        of_any_user = next((shares for node, shares in at_top if node.text("name") == _ANY_USER), 0) or 1
        for node, shares in at_top:
            yield from self._branch(node, None, shares / of_any_user)
        if {node.name for node, _ in at_top} != set(root.words("childnodes")):
            yield Unmodelled(setting="branches of the share tree above users (their shares are dealt out to the users)")

    def _root(self) -> Object:
        """Return the first node. Raises `InputError` unless the others hang below it as a tree of a sane depth."""
        root = next(iter(self._nodes.values()))
        level = [root]
        seen = set()
        for _ in range(_DEEPEST):
            for node in level:
                if node.name in seen:
                    raise InputError(f"{node.origin}, line {node.line}: this node is in the share tree twice")
                seen.add(node.name)
            level = [child for node in level for child in self._children(node)]
        if level or len(seen) < len(self._nodes):
            raise InputError(f"{root.origin}, line {root.line}: not all nodes are within {_DEEPEST} levels of this one")
        return root

    def _children(self, node: Object) -> list[Object]:
        if missing := [key for key in node.words("childnodes") if key not in self._nodes]:
            raise node.unreadable("childnodes", missing[0], "the id of a node; was the output cut short?")
        return [self._nodes[key] for key in node.words("childnodes")]

    def _is_project(self, node: Object) -> bool:
        return node.text("type") == "1" or node.text("name") in self._projects

    def _is_user(self, node: Object) -> bool:
        return not self._is_project(node) and not node.words("childnodes")

    def _has_only_projects(self, node: Object) -> bool:
        """Return whether each job that counts for the node names a project at or below it."""
        children = self._children(node)
        return self._is_project(node) or (bool(children) and all(self._has_only_projects(c) for c in children))

    def _lifted(self, node: Object, shares: float) -> Iterator[tuple[Object, float]]:
        """Yield the node with its shares or, if it has users outside any project, each part with its part of them."""
        if self._has_only_projects(node) or self._is_user(node):
            yield node, shares
            return
        children = self._children(node)
        total = sum(child.number("shares") for child in children) or 1
        for child in children:
            yield from self._lifted(child, shares * child.number("shares") / total)

    def _branch(self, node: Object, parent: str | None, shares: float) -> Iterator[Rule]:
        name = node.text("name")
        if self._is_user(node):
            if name != _ANY_USER:
                yield Share(account=parent, user=name, shares=_rounded(shares))
            return
        yield Share(account=name, parent=parent, shares=_rounded(shares))
        children = self._children(node)
        of_any_user = next((child.number("shares") for child in children if child.text("name") == _ANY_USER), 0) or 1
        for child in children:
            yield from self._branch(child, name, child.number("shares") / of_any_user)
