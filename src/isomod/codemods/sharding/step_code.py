"""The text of `jit` and `shard_map` for one native step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from isomod.rewrite import Layout


@dataclass(frozen=True)
class StepCode:
    """`spell` names a library object. Without a `mesh`, callers set one.

    `may_be_scalars` are the positions of split results that may have no axis to be joined along.
    """

    spell: Callable[[str], str]
    axis: str
    mesh: str | None
    arguments: Sequence[Layout]
    results: Sequence[Layout]
    donated: Sequence[int] = ()
    may_be_scalars: Sequence[int] = ()

    @property
    def changes_results(self) -> bool:
        return Layout.ROWS in self.results or bool(self.may_be_scalars)

    @property
    def needs_wrapper(self) -> bool:
        return Layout.ROWS in self.arguments or self.changes_results

    def applied_to(self, function: str) -> str:
        mapped = f"{self.spell('jax.shard_map')}({function}, {self._map_options()})"
        return f"{self.spell('jax.jit')}({', '.join([mapped, *self._jit_options()])})"

    def decorators(self) -> list[str]:
        """Without their `@`."""
        jit = self.spell("jax.jit")
        if options := self._jit_options():
            jit = f"{self.spell('functools.partial')}({', '.join([jit, *options])})"
        return [jit, f"{self.spell('jax.shard_map')}({self._map_options()})"]

    def wrapper(
        self, name: str, parameters: Sequence[str], call: str, results: Sequence[str]
    ) -> str:
        """Indented by four spaces. `results` are names for them, and `call` makes them."""
        body = self.squeezing(parameters)
        if not self.changes_results:
            body.append(f"return {call}")
        elif len({self.leaving(n, call) for n in range(len(self.results))}) == 1:
            body.append(f"return {self.leaving(0, call)}")
        else:
            body.append(f"{', '.join(results)} = {call}")
            changed = ((result, self.leaving(n, result)) for n, result in enumerate(results))
            body += [f"{result} = {code}" for result, code in changed if code != result]
            body.append(f"return {', '.join(results)}")
        head = [
            *(f"@{line}" for line in self.decorators()),
            f"def {name}({', '.join(parameters)}):",
        ]
        return "".join(f"{line}\n" for line in (*head, *(f"    {line}" for line in body)))

    def squeezing(self, parameters: Sequence[str]) -> list[str]:
        """`x[0]` would drop data silently if a call had more rows than devices."""
        rows = [p for p, how in zip(parameters, self.arguments, strict=True) if how is Layout.ROWS]
        if not rows:
            return []
        names, tree_map = ", ".join(rows), self.spell("jax.tree.map")
        return [f"{names} = {tree_map}(lambda x: x.squeeze(0), {_packed(rows)})"]

    def leaving(self, position: int, code: str) -> str:
        """A result as `shard_map` needs it."""
        if position in self.may_be_scalars:
            change = self.spell("jax.numpy.atleast_1d")
        elif self.results[position] is Layout.ROWS:
            change = f"lambda x: {self.spell('jax.numpy.expand_dims')}(x, 0)"
        else:
            return code
        return f"{self.spell('jax.tree.map')}({change}, {code})"

    def _jit_options(self) -> list[str]:
        static = tuple(n for n, how in enumerate(self.arguments) if how is Layout.STATIC)
        # The reshape made a copy, so a batch that is donated now would be the caller's own.
        donated = tuple(n for n in self.donated if self.arguments[n] is not Layout.SPLIT)
        options = {"static_argnums": static, "donate_argnums": donated}
        return [f"{name}={numbers}" for name, numbers in options.items() if numbers]

    def _map_options(self) -> str:
        specs = f"in_specs={self._specs(self.arguments)}, out_specs={self._specs(self.results)}"
        # With the check on, `grad` sums over the devices, and a `pmean` of it is too large.
        return f"mesh={self.mesh}, " * bool(self.mesh) + f"{specs}, check_vma=False"

    def _specs(self, layouts: Sequence[Layout]) -> str:
        spec = self.spell("jax.P")
        codes = {Layout.STATIC: "None", Layout.WHOLE: f"{spec}()", Layout.SHARED: f"{spec}()"}
        specs = [codes.get(how, f"{spec}({self.axis})") for how in layouts]
        return specs[0] if len(set(specs)) == 1 else _packed(specs)


def _packed(items: Sequence[str]) -> str:
    return f"({', '.join(items)})" if items[1:] else items[0]
