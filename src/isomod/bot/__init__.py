"""The steps of the GitHub action. See docs/ci.md.

`reviewing` reads and runs the project's code, and needs no token. `publishing` has the token, and
takes nothing from `reviewing` but a `bundle`, which it distrusts.
"""
