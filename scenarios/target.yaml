# Six sensors each see part of a moving target. What do ζ, T and loss cost, against a central filter?
#
# The state is a position and a velocity along each of two axes. Three sensors measure the first
# position, and three the second, so none can follow the target alone.
steps: 200
replicates: 200
graph: {kind: ring, agents: 6}
data:
  kind: state_space
  A: [[1, 1, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1], [0, 0, 0, 1]]
  Q:
    - [0.00333333333, 0.005, 0, 0]
    - [0.005, 0.01, 0, 0]
    - [0, 0, 0.00333333333, 0.005]
    - [0, 0, 0.005, 0.01]
  H: [[[1, 0, 0, 0]], [[1, 0, 0, 0]], [[1, 0, 0, 0]], [[0, 0, 1, 0]], [[0, 0, 1, 0]], [[0, 0, 1, 0]]]
  R: 1
  P0: 1
protocol: {kind: kalman, rounds: 1}
plot: {y: average_mse, from_step: 51}

sweep:
  link.loss: [0, 20%]
  protocol.period: [1, 2, 4]
  protocol.rounds: [1, 2, 3, 6]
