"""What a config needs of its devices, found by compiling its step."""

from dqpfp_jax.plan.needs import Plan, plan

__all__ = ["Plan", "plan"]
