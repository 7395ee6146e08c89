# What happens when the network splits and heals?
#
# From 200 s to 600 s the ring is cut in two. The halves see very different amounts of signal.
steps: 1000
graph: {kind: ring, agents: 8}
link: {latency: 5 ms}
faults:
  - {link: [0, 7], from: 200 s, until: 600 s}
  - {link: [3, 4], from: 200 s, until: 600 s}
data:
  kind: linear
  theta: {shape: [1, 2]}
  sigma_x: [[0.3, 0.3], [0.3, 0.3], [0.3, 0.3], [0.3, 0.3], [2, 2], [2, 2], [2, 2], [2, 2]]
protocol: {kind: consensus, period: 10, rounds: 20}

sweep:
  protocol:
    - {kind: consensus, period: 10, rounds: 20}
    - {kind: tree, period: 10}
    - {kind: consensus, period: 10, rounds: 20, stop: 500, label: consensus that stops at 500}
