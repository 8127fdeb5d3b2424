"""A process that owns the GPU, so that a faulting kernel costs only that process."""
