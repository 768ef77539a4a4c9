class Error(Exception):
    """Every failure that a user can cause. `code` is the runtime's error code, or one of the Python side's."""

    def __init__(self, message: str, code: str = "bad-input") -> None:
        super().__init__(message)
        self.code = code
