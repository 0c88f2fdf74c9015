"""The answer to one probe, and nothing else of its result. `scoring.score` is the definition.

It runs the same kernels and methods, over arrays that it keeps from probe to probe.
"""
