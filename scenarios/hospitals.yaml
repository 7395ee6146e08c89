# What are the odds ratios of heart disease, if four hospitals cannot share their patients' rows?
#
# The patients are simulated. The files are as raw ones come: no header, ? for a missing value, and
# a severity from 0 to 4.
graph: star
data:
  kind: table
  path: hospitals/*.data
  names: [age, sex, pain, ecg, heart_rate, st_depression, severity]
  features: [age, sex, pain, ecg, heart_rate, st_depression]
  categorical: [pain, ecg]
  response: severity
  positive: [1, 2, 3, 4]
  family: logistic
protocol: newton
