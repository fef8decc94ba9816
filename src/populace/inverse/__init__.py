"""From a panel to a reward with error bars, and from that reward to a what-if.

Arrays here have up to five axes, always in this order: markets `M`, periods `T`, groups `G` (agents of one type and
with the same fixed traits), states `S`, actions `A`. A *place* `P` is a state as the panel has it; a model's states may
add to it what the agent carries along, such as experience.
"""
