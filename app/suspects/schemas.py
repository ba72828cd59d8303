from app.uploads.schemas import FileOut


class SuspectOut(FileOut):
    """Whether it can play is left to each verification."""
