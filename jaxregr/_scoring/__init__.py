"""How formulas are judged: the score, its parts, and the other criteria."""
