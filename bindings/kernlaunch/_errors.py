class ImageError(ValueError):
    """An image is truncated, corrupt, too large or of no known format."""


class DriverError(RuntimeError):
    """The CUDA driver refused a call. Everything stays usable, unless this is DeviceLostError."""

    #: The driver's CUresult.
    code: int


class DeviceLostError(DriverError):
    """CUDA is ruined for this process. An earlier launch may be the cause."""


class FallbackError(RuntimeError):
    """In strict mode: kernlaunch cannot serve this Triton, or this call, natively."""


class VerificationError(RuntimeError):
    """In verify mode: kernlaunch and Triton disagree about a launch, which was not made."""
