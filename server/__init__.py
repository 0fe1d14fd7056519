"""The server: tokens, routes, standing jobs and the web console."""
