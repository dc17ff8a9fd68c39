"""What is assumed or inferred of the noise in y, and all that follows from it."""
