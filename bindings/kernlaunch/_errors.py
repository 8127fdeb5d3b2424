class FallbackError(RuntimeError):
    """In strict mode: kernlaunch cannot serve this Triton, or this call, natively."""


class VerificationError(RuntimeError):
    """In verify mode: kernlaunch and Triton disagree about a launch, which was not made."""
