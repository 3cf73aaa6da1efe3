"""The networks' operations on NHWC arrays, each tuned for the CPU beside its plain formulation."""
