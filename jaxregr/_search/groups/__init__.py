"""The search for one form that many groups share."""
