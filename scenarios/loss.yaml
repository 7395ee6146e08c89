# What does 20% loss do?
#
# Each agent sees mainly one of the four features, so it depends on the others' messages.
steps: 400
graph: {kind: ring, agents: 12}
link: {latency: 5 ms, jitter: 1 ms, bandwidth: 250 kbit/s, header_bytes: 17, loss: 20%}
data:
  kind: linear
  theta: {shape: [1, 4]}
  sigma_x: {kind: one_feature, low: 0.1, high: 1}
protocol: {kind: consensus, period: 100, rounds: 10}

sweep:
  - protocol.kind: [consensus, push_sum]
    link.loss: [0, 20%]
    protocol.rounds: [1, 2, 5, 10, 20, 40]
  - protocol.kind: [consensus]
    link.retries: [3]
    protocol.rounds: [1, 2, 5, 10, 20, 40]
