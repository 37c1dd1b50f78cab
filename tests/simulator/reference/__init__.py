"""A plain scheduler that is the engine's specification. It keeps no index and takes no short cut.

`requests` says what a job asks for, `nodes` where it is put, `priority` which job goes first, `caps` which are held,
`policies` which start, and `scheduler` what happens when. Begin with `Scheduler.run`.

It knows one site and no demand response. Times are seconds since 1970, and the first job comes at 0.
"""
