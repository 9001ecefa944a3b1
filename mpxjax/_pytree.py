"""Pytrees that can be defined without importing JAX. One `register` serves both packages."""

from smplx_jax.pytree import Node, register, static

__all__ = ["Node", "register", "static"]
