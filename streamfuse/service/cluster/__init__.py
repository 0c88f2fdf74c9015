"""A stream of several partitions, each in a process of its own. Nothing here knows of Ray.

The members of a stream are its partitions and a coordinator. Front doors keep nothing that must last: they
pass requests on, merge the answers, and replace the members that are lost.
"""
