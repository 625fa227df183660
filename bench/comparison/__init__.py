"""The parts of peers.py and cpu_peers.py."""
