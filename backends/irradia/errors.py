"""The one error type that is meant for the user."""


class IrradiaError(Exception):
    """A failure whose message names the cause and can be shown as it is."""
