# When Θ drifts, what does it cost to stop talking, or never to forget?
steps: 2000
graph: {kind: ring, agents: 6}
data: {kind: linear, theta: [[1.6, 0.3], [0.8, 0.3]], sigma_x: 1, drift: 0.002}
protocol: {kind: tracking, period: 20, forgetting: 0.995}
plot: {x: step, y: average_mse, db: true, from_step: 800}   # The steady-state MSD

sweep:
  protocol.forgetting: [1, 0.995]
  protocol.stop: [250, 500, 1000, 2000]
