# How do rounds of averaging help sixteen labs to identify one linear system?
steps: 500
graph: {kind: torus, agents: 16}
link: {latency: 5 ms, bandwidth: 1 Mbit/s}
data:
  kind: system
  A: [[0.8, 0.2], [0, 0.5]]
  B: [[0], [1]]
  C: [[1, 0]]
  horizon: 6
  sigma_noise: 0.5
  mean: {kind: wave, low: -1, high: 1, period: 200}
protocol: {kind: consensus, period: 50, rounds: 5}

sweep:
  protocol.period: [20, 100]
  protocol.rounds: [1, 2, 4, 8]
