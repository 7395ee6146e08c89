# How many bytes does each protocol need to stay within 1.25 times the pooled error?
#
# Run it with --target 1.25. All protocols see the same samples, and all may talk on a fixed period
# or on a growing schedule, so the table separates the gains from schedule, tree and coding.
steps: 1620
replicates: 400
record_every: 10
graph: {kind: ring, agents: 6}
link: {latency: 2 ms, bandwidth: 250 kbit/s}
data: {kind: linear, theta: [[1.6, 0.3], [0.8, 0.3]], sigma_x: 3}
protocol: {kind: residual, period: 10, start: 100, growth: 1.4}
plot: {y: pooled_ratio, from_step: 100}

sweep:
  - protocol: [{kind: consensus, start: 100, label: "consensus, fixed period"}]
    protocol.period: [20, 50, 100]
    protocol.rounds: [2, 3, 4, 6]
  - protocol:
      - {kind: consensus, period: 10, start: 100, label: consensus}
      - {kind: consensus, period: 10, start: 100, chebyshev: true, label: "consensus, Chebyshev"}
      - {kind: consensus, period: 10, start: 100, blend: true, label: "consensus, blending"}
      - {kind: tracking, period: 10, start: 100, label: tracking}
      - {kind: push_sum, period: 10, start: 100, label: push_sum}
      - {kind: diffusion_rls, period: 10, start: 100, label: diffusion_rls}
    protocol.growth: [1.2, 1.3, 1.4, 1.5, 1.6]
    protocol.rounds: [2, 3, 4, 6]
  - protocol:
      - {kind: diffusion_lms, period: 10, start: 100, label: diffusion_lms}
      - {kind: innovations, period: 10, start: 100, decay: 0, label: innovations}
    protocol.growth: [1.05, 1.1, 1.2, 1.3]
    protocol.rounds: [3, 6]
    protocol.gain: [1.25, 1.6, 2]
  - protocol:
      - {kind: tree, period: 10, start: 100, label: tree}
      - {kind: tree, period: 10, start: 100, codec: float32, label: "tree, float32"}
      - {kind: residual, period: 10, start: 100, label: residual}
    protocol.growth: [1.2, 1.3, 1.4, 1.5, 1.6]
  - protocol: [{kind: gossip, period: 10, start: 50, label: gossip}]
    protocol.growth: [1.4]
    protocol.rounds: [1, 2]
