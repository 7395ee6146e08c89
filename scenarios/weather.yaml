# Does talking help four weather stations to predict their temperature?
#
# The readings are simulated. The files are as raw ones come: mq for a missing value, hours that
# are absent, and a last line EOF.
step_time: 1 h
graph: ring
data:
  kind: table
  path: weather/*.txt
  missing: [mq]
  time: date
  time_format: "%Y%m%d%H%M"
  features: [humidity, wind]
  lags: {t: [1, 2]}
  response: t
  holdout: 7 d
protocol: {kind: tree, period: 24}
