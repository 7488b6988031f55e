"""What the program says, as exceptions and warnings."""


class Error(Exception):
    """Its text is that which the program prints."""

    __module__ = "millrace"


class QueryError(Error):
    """The query, a flag or a function is wrong, and nothing has run."""

    __module__ = "millrace"


class JobError(Error):
    """The job has failed, as on a bad record."""

    __module__ = "millrace"


class JobWarning(UserWarning):
    """The job goes on, or has ended, with something amiss."""

    __module__ = "millrace"
