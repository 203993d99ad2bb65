"""The errors that are meant for the user."""

import re
import traceback

# The last is what Dr.Jit says while it records a kernel.
_NO_MEMORY = re.compile("out of memory|allocate memory|free the allocation cache", re.IGNORECASE)


class IrradiaError(Exception):
    """A failure whose message names the cause and can be shown as it is."""


class Cancelled(Exception):  # noqa: N818
    """The user stopped the work. It needs no message."""


def is_out_of_memory(error: BaseException) -> bool:
    """Torch and Dr.Jit raise a plain RuntimeError for it, which Dr.Jit wraps in another for each loop that it is in."""
    if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
        return True
    return error.__cause__ is not None and is_out_of_memory(error.__cause__)


def explain(error: Exception) -> str:
    """A message for the user. Call it while handling the error: an unforeseen one prints its traceback."""
    if isinstance(error, IrradiaError | OSError):
        return str(error)
    traceback.print_exc()
    if is_out_of_memory(error):
        return "The worker ran out of memory. Close other programs, or lighten the scene."
    return f"Irradia failed with {type(error).__name__}: {error}"
