"""Arrays in, arrays out. Nothing here checks input, prints, or chooses a precision.

Axes: `T` time, `S` states, `A` actions, `B` successors. `*G` stands for any leading axes of groups (types of agent).
A forbidden action has a reward of minus infinity.
"""
