"""A project: the work of a document as one file. `file` writes and reads it, and `version_1` upgrades older ones."""
