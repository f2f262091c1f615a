"""One module per rule that has a fix, named like its matcher, and the tools that they share.

A codemod has `rewrite(match, editor)`, which returns a `Rewrite` or raises `Declined`.
"""
