"""The search: proposers, a pool and selection around one driver."""
