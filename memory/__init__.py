"""The prompt window and long-term memory."""
