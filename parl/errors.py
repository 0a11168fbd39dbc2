from pathlib import Path


class UserError(ValueError):
    """A mistake that the user can mend; the message names the cause and the remedy."""


def damaged(path: Path, cause: object) -> UserError:
    return UserError(
        f"{path} is damaged ({cause}). Nothing was changed. Restore it from a backup, or use a new folder."
    )


def check_format(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise UserError(f"{path} has format {version}, and this PARL reads up to {newest}. Upgrade PARL.")
