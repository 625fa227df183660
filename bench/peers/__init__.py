"""Compares olaconv with other libraries, which are called peers.

gpu/ is peers.py and cpu/ serves cpu_peers.py. gpu/ imports scoreboard/, and all three import the
modules beside this one.
"""
