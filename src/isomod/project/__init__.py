"""The files of a project: finding, decoding, editing and writing them, and its settings."""
