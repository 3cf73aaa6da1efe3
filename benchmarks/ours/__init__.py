"""Our side of each row, as generators for `race.Side`."""
