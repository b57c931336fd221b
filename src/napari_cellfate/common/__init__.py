"""Code that all analyses share: errors, settings, jobs, results, colours and atomic saving."""
