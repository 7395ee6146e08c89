# Can agents tell by themselves when to stop, even without knowing the noise?
steps: 1500
replicates: 200
graph: {kind: ring, agents: 6}
link: {latency: 2 ms, bandwidth: 250 kbit/s}
data: {kind: linear, theta: [[1.6, 0.3], [0.8, 0.3]], sigma_x: 3}
assume: {}   # Nothing is known, so the noise level is estimated on the way.
protocol: {kind: consensus, period: 20, rounds: 38, stop: {target: 0.02, confidence: 0.95}}

sweep:
  protocol.stop.target: [0.015, 0.02, 0.03, 0.05]
