"""The search: proposers, a archive and selection around one driver."""
