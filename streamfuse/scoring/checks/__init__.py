"""The input checks that need one probe only. `monitor.input_checks` has those that remember the stream.

A check that reads scores or ids also needs a condition in `kernels.single_checks`, or `score_one` would
answer a probe that it refuses.
"""
