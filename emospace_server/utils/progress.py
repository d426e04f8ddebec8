"""The progress bar that all commands share."""

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress


def create_progress_bar(enabled: bool = True, *, transient: bool = False) -> Progress:
    """Create a progress bar on standard error, so that a command's standard output can be piped.

    Args:
        enabled: If false, the bar prints nothing.
        transient: If true, the bar is cleared when it finishes.
    """
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    return Progress(*columns, console=Console(stderr=True), transient=transient, disable=not enabled)
