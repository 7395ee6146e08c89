# Twenty agents roam a square, and talk to whoever is in reach. How much do reach and speed matter?
steps: 200
replicates: 100
graph:
  kind: complete
  agents: 20
  changes: {kind: waypoint, radius: 0.2, speed: [0.01, 0.03]}
data: {kind: linear, theta: [1, -1, 0.5]}
protocol: {kind: tracking, period: 5}

sweep:
  graph.changes.speed: [[0.0001, 0.0003], [0.001, 0.003], [0.01, 0.03]]
  graph.changes.radius: [0.1, 0.15, 0.2, 0.3, 0.5]
