"""What the runs must show for a change to pass."""

import ast
import re
from dataclasses import dataclass, field

from isomod.analysis.model.syntax import root_name, walk_all
from isomod.changes.differences import Change
from isomod.changes.fingerprints import Fingerprints
from isomod.changes.lines import Line, changed_clauses, changed_lines, lines_reaching, own_nodes
from isomod.changes.pairing import Pairing
from isomod.changes.parts import Kind, Part
from isomod.changes.signatures import Signature, function_node, positional_names, signature_change
from isomod.changes.usage import class_of, members_of, mentions, users_of
from isomod.changes.versions import is_test_code

_MAX_HELPERS = 6
_SPANS_DEVICES = re.compile(
    r"\b(pmap|shard_map|psum|pmean|pmax|pmin|ppermute|psum_scatter|all_gather|all_to_all"
    r"|axis_index)\b"
)


@dataclass(frozen=True)
class Site:
    """A function or variable that both versions have, and that can be observed alike in both."""

    old: Part
    new: Part


@dataclass
class Claim:
    """Each of `sites` must match, and each of `lines` must run in a call that matched.

    `helpers` are other sites whose calls may run those lines. `obstacle` says why no run can do.
    """

    change: Change
    sites: list[Site] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    helpers: list[Site] = field(default_factory=list)
    spans_devices: bool = False
    obstacle: str | None = None
    notes: list[str] = field(default_factory=list)


class Claims:
    def __init__(self, pairing: Pairing, prints: Fingerprints) -> None:
        self._pairing, self._prints = pairing, prints

    def about(self, change: Change) -> Claim:
        old, new = change.old, change.new
        claim = Claim(change, notes=list(filter(None, [_note_on_outsiders(change)])))
        if not change.is_same:
            claim.obstacle = self._obstacle(change)
            claim.lines = changed_lines(self._prints, old, new)
            claim.spans_devices = any(_SPANS_DEVICES.search(_header(line)) for line in claim.lines)
            claim.spans_devices |= _device_decorators(old) != _device_decorators(new)
        site = self._site_of(change.part)
        if site and not change.is_same:
            claim.sites.append(site)
            claim.helpers = self._helpers(site, claim.lines)
        if site is None and not change.is_same:
            self._add_users(claim, change.sides, set())
            if not claim.sites and not self._is_dead(change):
                claim.obstacle = claim.obstacle or _why_unused(change)
        elif old and new and old.holder and old.word != new.word:
            self._add_users(claim, change.sides, set())
        elif old and new and signature_change(old, new) is Signature.RENAMED:
            self._add_keyword_users(claim, old, new)
        claim.sites = list(dict.fromkeys(claim.sites))
        return claim

    def _obstacle(self, change: Change) -> str | None:
        if any(part.kind is Kind.SCRIPT for part in change.sides):
            return "code outside functions is not compared. Move it into a function first"
        if change.old and change.new and Kind.CLASS in (change.old.kind, change.new.kind):
            return "its bases, decorators, fields or loose statements changed"
        sides = changed_clauses(self._prints, change.old, change.new)
        for part, clauses in zip((change.old, change.new), sides, strict=True):
            for node in (node for clause in clauses for node in own_nodes(clause)):
                if part and _stores_into_import(part, node):
                    return f"it assigns to `{ast.unparse(node)}`, which is not recorded"
        return None

    def _site_of(self, part: Part) -> Site | None:
        other = self._pairing.counterpart(part)
        if other is None or other.kind is not part.kind:
            return None
        old, new = (other, part) if self._pairing.is_new(part) else (part, other)
        if part.kind is Kind.FUNCTION and signature_change(old, new) is not Signature.BROKEN:
            return Site(old, new)
        return Site(old, new) if part.kind is Kind.VARIABLE and old.value and new.value else None

    def _add_users(self, claim: Claim, parts: list[Part], seen: set[Part]) -> None:
        """What has no counterpart is judged by the nearest users that have one."""
        for part in parts:
            holder = class_of(part)
            used = holder if holder and not self._pairing.counterpart(holder) else part
            for user in _real_users(used) if used not in seen else ():
                seen.add(used)
                self._add_user(claim, user, used, seen)

    def _add_user(self, claim: Claim, user: Part, used: Part, seen: set[Part]) -> None:
        if user.kind is Kind.SCRIPT:
            where = f"{user.name} of {user.module.path.name}"
            claim.obstacle = claim.obstacle or f"{where} uses it, and is not compared"
            return
        for mention in mentions(user, used):
            claim.lines += lines_reaching(user, mention)
        if site := self._site_of(user):
            claim.sites.append(site)
        else:
            self._add_users(claim, [user], seen)

    def _add_keyword_users(self, claim: Claim, old: Part, new: Part) -> None:
        gone = {*positional_names(function_node(old))} - {*positional_names(function_node(new))}
        called = class_of(new) if new.word == "__init__" else new
        for user in _real_users(called) if called else ():
            keywords = {n.arg for n in walk_all(user.code) if isinstance(n, ast.keyword)}
            if called and not keywords.isdisjoint({*gone, None}):
                self._add_user(claim, user, called, set())

    def _helpers(self, site: Site, lines: list[Line]) -> list[Site]:
        """A function that is stored away runs in somebody else's call."""
        part = site.new
        homes = [line.module.function(line.node) for line in lines]
        if all(home and home.node in (site.old.node, part.node) for home in homes):
            return []
        holder = class_of(part)
        if part.kind is Kind.VARIABLE:
            others = _real_users(part)
        else:
            others = (
                members_of(holder) if holder and any(map(_is_store, walk_all(part.code))) else []
            )
        sites = (self._site_of(other) for other in others if other is not part)
        return list(filter(None, sites))[:_MAX_HELPERS]

    def _is_dead(self, change: Change) -> bool:
        part = change.part
        is_plain = isinstance(part.node, ast.FunctionDef) and not part.node.decorator_list
        if change.new or part.holder or not (part.is_private and is_plain):
            return False
        return not self._pairing.new.code_matching(rf"\b{part.word}\b")


def _real_users(part: Part) -> list[Part]:
    return [
        user
        for user in users_of(part)
        if user.kind is not Kind.IMPORT
        and (is_test_code(part.module) or not is_test_code(user.module))
    ]


def _why_unused(change: Change) -> str:
    if change.old and change.new:
        return "it is called differently now, and no function of the project calls it"
    if change.old:
        return "it is gone, and no function of the project shows what that changes"
    return "it is new, and no earlier function uses it, so there is nothing to compare it with"


def _note_on_outsiders(change: Change) -> str | None:
    old, new = change.old, change.new
    if old is None or old.is_private or old.kind is Kind.SCRIPT:
        return None
    if new and not change.is_moved:
        if signature_change(old, new) in (Signature.SAME, Signature.EXTENDED):
            return None
    return f"code outside the project that uses `{old.name}` as it was may break"


def _header(line: Line) -> str:
    nodes = own_nodes(line.node) if isinstance(line.node, ast.stmt) else ast.walk(line.node)
    return " ".join(ast.unparse(n) for n in nodes if isinstance(n, ast.Name | ast.Attribute))


def _device_decorators(part: Part | None) -> list[str]:
    outer = [*getattr(part.node, "decorator_list", ()), part.value] if part else []
    return [text for text in map(ast.unparse, filter(None, outer)) if _SPANS_DEVICES.search(text)]


def _is_store(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)


def _stores_into_import(part: Part, node: ast.AST) -> bool:
    root = root_name(node) if _is_store(node) else None
    bindings = part.module.bindings(root) if root else []
    return any(isinstance(found, ast.alias | ast.ClassDef) for found in bindings)
