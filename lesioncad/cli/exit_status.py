"""The exit statuses of the `lesioncad` command."""

import sys

EXIT_SUCCESS = 0
EXIT_FAILED = 1
EXIT_BAD_INPUT = 2
"""No `result.json` was written."""
EXIT_INTERRUPTED = 130


def report_error(message: str, exit_status: int) -> int:
    """Print `message` to standard error, and return `exit_status`."""
    print(f"lesioncad: {message}", file=sys.stderr)
    return exit_status
