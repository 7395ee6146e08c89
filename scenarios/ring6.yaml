# How often, and for how long, should six agents on a ring talk?
seed: 0
replicates: 200
steps: 3000
step_time: 1 s
record_every: 20

graph: {kind: ring, agents: 6}
weights: metropolis
link: {latency: 2 ms, bandwidth: 250 kbit/s, header_bytes: 0, cost_per_message: 1, cost_per_byte: 0}
data: {kind: linear, theta: [[1.6, 0.3], [0.8, 0.3]], sigma_x: 3, sigma_noise: 1}
protocol: {kind: consensus, period: 20, rounds: 38, stop: 1620}   # ζ, T, S

sweep:
  protocol.period: [10, 30, 100, 200, 300, 600]
  protocol.stop: [600, 1200, 1800, 2400, 3000]
