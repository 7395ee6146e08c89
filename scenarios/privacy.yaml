# Forty agents keep each sample (1, 1e-5)-private. How often should they talk?
#
# Every phase adds fresh noise, so talking more often can be worse.
steps: 4000
replicates: 100
graph: {kind: ring, agents: 40}
data: {kind: linear, theta: [1, -1]}
protocol:
  kind: tree
  period: 500
  privacy: {epsilon: 1, delta: 1.0e-5, x_bound: 3, y_bound: 3}

sweep:
  protocol.growth: [1, 2]
  protocol.period: [20, 125, 500, 1000, 2000]
