"""Object detection for airfields in pure JAX."""
