# How many bytes does each protocol need to stay within 1.25 times the pooled error?
#
# Ask with: simnet tune shootout.yaml --target 1.25
# That gives every protocol the same freedom in schedule, rounds and bits. The sweep below repeats
# what it finds, on the same samples for all.
steps: 1620
replicates: 400
record_every: 10
graph: {kind: ring, agents: 6}
link: {latency: 2 ms, bandwidth: 250 kbit/s}
data: {kind: linear, theta: [[1.6, 0.3], [0.8, 0.3]], sigma_x: 3}
protocol: {kind: residual, period: 10, start: 100, growth: 1.4}
plot: {y: pooled_ratio, from_step: 100}

sweep:
  - protocol:
      - {kind: residual, start: 100, growth: 1.426, tolerance: 3, label: residual,
         codec: {kind: shared_exponent, bits: 5}}
      - {kind: tree, start: 94, growth: 1.371, stop: 1181, label: tree,
         codec: {kind: shared_exponent, bits: 12}}
      - {kind: diffusion_rls, start: 56, growth: 1.157, ridge: 0.01, label: diffusion_rls,
         codec: {kind: shared_exponent, bits: 10}}
      - {kind: tracking, start: 58, growth: 1.17, label: tracking,
         codec: {kind: shared_exponent, bits: 11}}
      - {kind: consensus, start: 100, growth: 1.42, rounds: 3, chebyshev: true, blend: true,
         label: consensus, codec: {kind: shared_exponent, bits: 11}}
      - {kind: diffusion_lms, start: 49, growth: 1.0242, gain: 1.8, label: diffusion_lms,
         codec: {kind: shared_exponent, bits: 12}}
      - {kind: innovations, start: 50, growth: 1.0338, gain: 1.8, rounds: 2, decay: 0,
         label: innovations, codec: {kind: shared_exponent, bits: 12}}
      - {kind: push_sum, start: 100, growth: 1.247, rounds: 3, label: push_sum}
      - {kind: gossip, start: 50, growth: 1.198, rounds: 2, stop: 1595, label: gossip}
