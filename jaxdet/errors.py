"""The one error that users are meant to see."""


class JaxdetError(Exception):
    """Something that the user can put right. The message is one line that names the file or option and the cause."""


def require(condition: object, message: str) -> None:
    """Refuse the user's input unless the condition holds."""
    if not condition:
        raise JaxdetError(message)
