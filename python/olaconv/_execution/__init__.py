"""Runs a problem: options, threads, memoised argument checks, and the cache of plans."""
