"""The errors that are meant for the user."""

import re
import traceback


class IrradiaError(Exception):
    """A failure whose message names the cause and can be shown as it is."""


class Cancelled(Exception):  # noqa: N818
    """The user stopped the work. It needs no message."""


def is_out_of_memory(error: Exception) -> bool:
    """Torch and Dr.Jit raise a plain RuntimeError for it."""
    return isinstance(error, MemoryError) or bool(re.search("out of memory|allocate memory", str(error), re.IGNORECASE))


def explain(error: Exception) -> str:
    """A message for the user. Call it while handling the error: an unforeseen one prints its traceback."""
    if isinstance(error, IrradiaError | OSError):
        return str(error)
    traceback.print_exc()
    if is_out_of_memory(error):
        return "The worker ran out of memory. Close other programs, or lighten the scene."
    return f"Irradia failed with {type(error).__name__}: {error}"
