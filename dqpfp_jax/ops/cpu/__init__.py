"""The tricks that make the operations fast on a CPU. Each is tested against its plain formulation."""
