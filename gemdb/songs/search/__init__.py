"""A query's way through the six stages. Start reading at `search`, in stages.py."""
