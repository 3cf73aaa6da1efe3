"""The papers' networks, as Linen modules under the papers' names."""
