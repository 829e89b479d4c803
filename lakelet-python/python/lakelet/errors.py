"""The exceptions of DB-API 2.0, and under them one for each of Lakelet's kinds of error."""

import sys
import warnings


class Warning(UserWarning):
    """A notice: something to know about a statement, beside its result."""


class Error(Exception):
    """Whatever Lakelet raises."""


class InterfaceError(Error):
    """The connection, the cursor or the result cannot be used so."""


class DatabaseError(Error):
    """A statement failed."""


class DataError(DatabaseError):
    """Something is wrong with the values."""


class OperationalError(DatabaseError):
    """Something is wrong outside the statement."""


class IntegrityError(DatabaseError):
    """Never raised: a broken constraint is an `InvalidError`."""


class InternalError(DatabaseError):
    """A fault in Lakelet, or in a library under it."""


class ProgrammingError(DatabaseError):
    """Something is wrong with the statement."""


class NotSupportedError(DatabaseError):
    """Lakelet does not do that."""


class ConfigError(OperationalError):
    """The configuration, or an option of a catalog, is wrong."""


class SyntaxError(ProgrammingError):
    """The SQL does not parse."""


class InvalidError(ProgrammingError, DataError):
    """The statement parses, but makes no sense, or fails on the values it meets."""


class NotFoundError(ProgrammingError):
    """A catalog, schema, table, version or file does not exist."""


class AlreadyExistsError(ProgrammingError):
    """The thing to create is already there."""


class UnsupportedError(NotSupportedError):
    """Lakelet cannot honour this table, option or statement."""


class UnavailableError(OperationalError):
    """A metastore or store cannot be reached, or does not answer."""


class DeniedError(OperationalError):
    """Access was denied, or the catalog is read-only."""


class CorruptError(DataError):
    """A file or record is damaged."""


class ConflictError(OperationalError):
    """Another writer got there first."""


class UnknownOutcomeError(OperationalError):
    """A commit was sent, and it is not known whether it took effect. Look before trying again."""


class LimitExceededError(OperationalError):
    """Memory, or another stated limit, ran out."""


class IoError(OperationalError):
    """Reading or writing failed for another reason."""


def warn(notice: str) -> None:
    """Blames the nearest line outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(notice, Warning, stacklevel=level)
