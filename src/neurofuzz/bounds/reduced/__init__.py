"""The network as it is inside one box: a stable ReLU is linear there, so only the unstable ones are kept.

`Reduction` builds a `ReducedNetwork`. `multipliers.optimise` looks for good Lagrange multipliers in float32, and
`ReducedNetwork.highest` turns any multipliers into a sound bound, so the optimiser can't cause a false proof.
"""
