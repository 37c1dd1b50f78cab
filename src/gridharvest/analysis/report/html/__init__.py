"""Pages that work offline: a shell, its blocks and its charts. Knows nothing of jobs."""
