"""The results of peers.py as a table, a page and a chart. None of this needs PyTorch."""
