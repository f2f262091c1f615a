"""Compares two versions of a project, whoever made the change. See docs/verifying-changes.md."""
