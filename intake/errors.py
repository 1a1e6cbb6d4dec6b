"""Why a request was turned down. Whoever raises one of these has changed nothing."""


class Refused(Exception):
    """Bad input. The message is one line, meant for the user."""

    status = 400


class Unauthorized(Refused):
    status = 401


class Forbidden(Refused):
    status = 403


class NotFound(Refused):
    status = 404


class Conflict(Refused):
    status = 409


class TooLarge(Refused):
    status = 413


class Busy(Refused):
    status = 429


class Unavailable(Refused):
    status = 503
