seed: 0
replicates: 2
steps: 10
step_time: 1.0
record_every: 5
graph:
  kind: edges
  largest: false
  edges:
  - [007, NA]
  - [NA, =1+1]
  directed: false
weights: metropolis
link: {latency: 0.0, jitter: 0.0, loss: 0.0, retries: 0, header_bytes: 0, broadcast: false,
  duty_cycle: 1.0, cost_per_message: 1.0, cost_per_byte: 0.0, joules_per_byte_sent: 0.0,
  joules_per_byte_received: 0.0, joules_per_frame: 0.0}
faults: []
data:
  kind: linear
  sigma_x: 1.0
  mean: 0.0
  sigma_noise: 1.0
  drift: 0.0
  theta:
  - [1.0, -2.0]
protocol:
  kind: consensus
  stop: 9
  growth: 1.0
  forgetting: 1.0
  rounds: 1
  codec: {kind: float64}
  chebyshev: false
  blend: false
plot: {x: bytes, y: error}
sweep:
  protocol.period: [1, 2]
