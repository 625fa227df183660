"""Compares olaconv with other libraries, which are called peers.

gpu/ is peers.py, everyday/ is peers.py --everyday, and cpu/ serves cpu_peers.py. everyday/ imports
gpu/, which imports scoreboard/, and all import the modules beside this one.
"""
