"""The dispatch profiler. It never synchronises, and reads no device memory."""
