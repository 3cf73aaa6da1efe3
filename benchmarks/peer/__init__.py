"""The other side of each row, as generators for `race.Side`. Nothing here loads JAX."""
