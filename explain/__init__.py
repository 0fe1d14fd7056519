"""Why a run did what it did, and what runs add up to."""
