"""The `jaxregr` command."""
