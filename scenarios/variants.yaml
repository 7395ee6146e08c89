# Which coordinator protocol gets closest to the pooled estimate for its bytes?
steps: 100
replicates: 50
graph: {kind: star, agents: 200}
link: {latency: 20 ms, bandwidth: 10 Mbit/s}
data: {kind: logistic, theta: [0.5, 0.5, -0.5], features: uniform}
protocol: {kind: newton, rounds: 3, literal: true}
plot: {y: distance_to_pooled}

sweep:
  protocol:
    - {kind: newton, rounds: 3, literal: true, label: exact}
    - {kind: newton, rounds: 3, literal: true, curvature: stale, label: stale}
    - {kind: newton, rounds: 3, literal: true, curvature: single, label: single}
    - {kind: newton, rounds: 2, literal: true, pilot_order: 2, label: "exact, jackknife pilot"}
    - {kind: newton, rounds: 3, literal: true, bits: 8, label: 8 bits}
    - {kind: newton, rounds: 4, bits: 8, label: "8 bits, differences"}
    - {kind: csl, rounds: 3, literal: true, label: CSL}
    - {kind: csl, rounds: 3, literal: true, average: true, label: DANE}
    - {kind: aee, label: AEE}
