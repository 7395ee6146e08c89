# How many workers can each protocol take? K = N^α workers, for α = 1/2, 2/3 and 3/4.
#
# The rate is θ⁴, because with a plain rate `single` equals `exact`. Within its frontier, a
# protocol's distance to the pooled estimate falls faster than the pooled error does.
replicates: 100
steps: 12
graph: {kind: star, agents: 12}
data: {kind: exponential, theta: [1], power: 4}
protocol: {kind: newton, rounds: 1, literal: true}
plot: {x: graph.agents, y: distance_to_pooled}

sweep:
  protocol:
    - {kind: newton, rounds: 0, literal: true, label: average}
    - {kind: newton, rounds: 1, literal: true, curvature: single, label: single}
    - {kind: newton, rounds: 1, literal: true, curvature: stale, label: stale}
    - {kind: newton, rounds: 1, literal: true, label: exact}
  graph.agents: [12, 144, 1728]
