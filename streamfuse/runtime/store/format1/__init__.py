"""Opens the output directories of version 1.0.

`tables` brings the database to the present layout, which is all that a reader needs. The writer then adds
the monitor's state from `state`, in the same transaction.
"""
