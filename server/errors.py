class ServeError(Exception):
    """A model cannot be served. `exit_code` is 2 for bad usage or input, and 1 for an engine that failed."""

    def __init__(self, message: str, exit_code: int = 2) -> None:
        super().__init__(message)
        self.exit_code = exit_code
