# On real data, how many rounds of averaging do eleven firms need to agree?
#
# Each firm sees its own investment, market value and capital, one year a step, 1935 to 1954.
# The table is in the public domain: Y. Grunfeld (1950), as reconstructed by C. Kleiber and
# A. Zeileis ("The Grunfeld Data at 50", 2008) and distributed with statsmodels.
graph: {kind: ring}
link: {latency: 20 ms, bandwidth: 1 Mbit/s}
data: {kind: table, path: grunfeld.csv, agent: firm, features: [value, capital], response: invest}
protocol: {kind: consensus, period: 5, rounds: 20}

sweep:
  protocol.period: [5, 10, 20]
  protocol.rounds: [1, 2, 5, 10, 20, 40]
