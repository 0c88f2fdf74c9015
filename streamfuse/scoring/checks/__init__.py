"""The input checks that need one probe only. `monitor.input_checks` has those that remember the stream."""
