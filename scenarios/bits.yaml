# How few bits can a score have? Literal rounding leaves a floor, and differences remove it.
steps: 100
replicates: 30
graph: {kind: star, agents: 100}
data: {kind: logistic, theta: [0.5, 0.5, -0.5], features: uniform}
protocol: {kind: newton, rounds: 8, bits: 4, tolerance: 1e-12}
plot: {x: protocol.bits, y: distance_to_pooled}

sweep:
  protocol.literal: [true, false]
  protocol.bits: [2, 3, 4, 6, 8, 12, 16]
