"""The edge at which a `ConfigDict` is parsed, checked and turned into plain arguments."""
