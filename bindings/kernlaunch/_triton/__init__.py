"""The Triton drop-in. Imported only once Triton has been."""
