"""Brings together, by probe id, the scores that producers send separately, and tells resends from reuse."""
