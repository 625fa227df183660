"""SciPy's rules for axes, modes, integers and NaN, in terms of the library's problems.

What the stand-ins for signal and image functions share goes here. Each function itself, with its
argument checks, goes in the public module that is named after its peer's.
"""
