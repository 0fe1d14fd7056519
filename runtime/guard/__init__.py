"""The kernel inside a graph of the user's: `SurestepMiddleware` and `SurestepToolNode`."""
