"""What the crash and race benchmarks share: a ticket, the systems that work on it, and a score."""
