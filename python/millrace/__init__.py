"""SQL over files, streams and data frames. Each query runs in the `millrace` program, and its rows come as Arrow."""

from ._errors import Error, JobError, JobWarning, QueryError
from ._functions import function
from ._query import Rows, sql

__all__ = ["Error", "JobError", "JobWarning", "QueryError", "Rows", "function", "sql"]
