"""The exception for data that cannot be analysed as they are."""


class InputError(ValueError):
    """The data are wrong, or have two readings. The message names the place and the cure.

    An option with a bad value raises a plain `ValueError`.

    Examples
    --------
    >>> issubclass(InputError, ValueError)
    True
    """
