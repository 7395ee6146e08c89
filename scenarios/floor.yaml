# On a floor of 54 sensors, which protocol and period meet a target, and how long do batteries last?
#
# Ask with: simnet sweep floor.yaml --target 0.012
# The sensors lie on a made-up plan of 45 m by 30 m, take a sample a minute for a day, and share one
# 802.15.4 channel. Each has two AA cells.
steps: 1440
step_time: 1 min
replicates: 20
graph: {kind: positions, path: floor.csv, radius: 7 m, coordinates: metres}
link: {preset: ieee802154, broadcast: true, hears: 14 m}
data: {kind: linear, theta: {shape: [1, 3]}}
protocol: {kind: tree, period: 120}
plot: {x: joules_worst, y: average_error}

sweep:
  protocol:
    - {kind: tree, label: tree}
    - {kind: consensus, rounds: 10, label: consensus}
    - {kind: tracking, rounds: 3, label: tracking}
  protocol.period: [15, 30, 60, 120, 240]
