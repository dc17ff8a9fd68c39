"""The search: proposers, an archive and selection around one driver."""
