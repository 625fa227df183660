"""The objects that own their plans and filters, where the functions use the cache."""
