# Two of twenty agents lie. Which rule keeps the others close to the honest agents' pooled fit?
#
# Each agent sees mainly one of the three features, so honest neighbours disagree too.
steps: 200
replicates: 200
graph:
  kind: small_world
  agents: 20
  degree: 6
  rewire: 0
data:
  kind: linear
  theta: [1, -1, 0.5]
  sigma_x: {kind: one_feature, low: 0.1, high: 1}
faults:
  - {agent: 0, lies: flip}
  - {agent: 10, lies: flip}
protocol: {kind: consensus, period: 25, rounds: 5, rule: fit}

sweep:
  protocol.rule: [mean, clipped, ios, fit]
  protocol.rounds: [1, 2, 5, 10]
