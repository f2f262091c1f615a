"""`isomod migrate`: many repositories, each fixed on a branch. See docs/migration.md."""
