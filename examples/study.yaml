# Run the simulate command in docs/fitting.md first, which writes the simulated trials.csv.
version: 1
seed: 0
shards: 4
data:
  files: ../trials.csv
  dims: [d1, d2, d3, d4]
  category: category
  response: response
  by: participant
models: ["gcm:gamma=1", gcm, prototype]
analyses:
  intervals: true
  cross_validation: {across: stimulus, folds: 4}
  likelihood_ratio: {models: ["gcm:gamma=1", gcm], resamples: 40}
  mimicry: {models: ["gcm:gamma=1", prototype], resamples: 40}
  frequencies: true
  pooling: true
  recovery:
    files: five_four.csv
    dims: [d1, d2, d3, d4]
    category: category
    repeats: 10
    datasets: 40
    draw: {sensitivity: 3..8}
