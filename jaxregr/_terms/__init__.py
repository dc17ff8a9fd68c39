"""Parameter-free terms, tested as the columns of a linear regression."""
