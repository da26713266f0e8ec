"""Plain JAX functions. The emitter copies the ones that a program reaches."""
