"""Mistakes that a user can mend. The command line prints them and exits 2."""


class TrackerError(Exception):
    """A mistake whose message names the cause and the mend."""


class StudyError(TrackerError):
    """The study file, or a setting given beside it, is wrong."""


class DataError(TrackerError):
    """A table cannot be read, or its contents do not suit the study."""


class StoreError(TrackerError):
    """The store cannot be used, or does not hold what was asked for."""
