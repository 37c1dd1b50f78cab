"""Decide which records describe the same attempt of the same job, and make one row of them.

A *record* is what a back end says of one attempt. Its *origin* is the source, or the file, with the options that it was
read with. A *reading* is all that one source or file has said of one job. A job's row is its readings folded together.
"""
