"""The errors that the library raises on purpose. Any other exception is a bug, and keeps its traceback."""


class InputError(ValueError):
    """An argument, a file or a table is invalid. The message names the cause."""


class FitError(ValueError):
    """The input is valid, but a model gave no finite result for it, as when a network diverges."""
