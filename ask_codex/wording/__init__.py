"""How both doors word a result."""
