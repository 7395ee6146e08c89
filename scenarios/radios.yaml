# What does an answer cost in joules on each radio?
#
# Nine sensors take a sample a minute for a day, and pool their sums over a tree. Each radio
# brings its own medium, and sleeps between phases.
steps: 1440
step_time: 1 min
graph: {kind: grid, agents: 9}
link: {preset: ieee802154}
data: {kind: linear, theta: {shape: [1, 3]}}
protocol: {kind: tree, period: 60}
plot: {x: joules}

sweep:
  link.preset: [ble, ieee802154, wifi, lora]
  protocol.stop: [60, 180, 360, 720, 1440]
