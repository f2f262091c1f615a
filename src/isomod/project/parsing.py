"""Between text and `ast`, for syntax that may be newer than the Python that runs isomod."""

import ast
import io
import tokenize
import warnings

# The attribute that holds a placeholder's own text, or a definition's type parameters.
SPELLING = "isomod_spelling"


def parse(text: str) -> ast.Module:
    """Raises what `ast.parse` raises."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(text)
        except SyntaxError:
            # Imported here, since LibCST is slow to load.
            from isomod.project.newer_syntax import with_placeholders

            if (tree := with_placeholders(text)) is None:
                raise
            return tree


def parse_expression(code: str) -> ast.expr:
    """The code is read as if it stood in brackets."""
    (statement,) = parse(f"({code})").body
    assert isinstance(statement, ast.Expr)
    return statement.value


def runnable_code(tree: ast.AST) -> str:
    """Changes the tree, by putting back what placeholders stood for."""
    return ast.unparse(_Respelling().visit(tree))


class _Respelling(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST:
        spelling = vars(node).pop(SPELLING, None)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            node.name += spelling or ""
        elif spelling:
            verbatim = ast.Name(spelling)
            return ast.Expr(verbatim) if isinstance(node, ast.stmt) else verbatim
        return self.generic_visit(node)


def comments(text: str) -> list[tuple[int, str]]:
    """Each with its line."""
    tokens = tokenize.generate_tokens(io.StringIO(text, newline=None).readline)
    try:
        return [
            (token.start[0], token.string) for token in tokens if token.type == tokenize.COMMENT
        ]
    except tokenize.TokenError:
        from isomod.project.newer_syntax import comments_in

        return comments_in(text)
