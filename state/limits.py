"""Limits on input, all set well above real use. Past one, input is refused at once."""

MESSAGE_CHARS = 200_000
ATTACHMENT_CHARS = 50_000_000
MESSAGES = 100_000
NAME_CHARS = 200
ARGUMENT_CHARS = 1_000_000
RESULT_CHARS = 10_000_000
NESTING = 64
CALLS_A_REPLY = 64
PROGRESS_CHARS = 1_000
"""Longer progress is cut, not refused."""
