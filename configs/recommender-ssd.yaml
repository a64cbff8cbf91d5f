# A table far larger than the job's memory: nearly every generated key is new, and by the end
# its rows and their optimizer state take over 4 GiB on disk. The run needs about 11 GiB there.
#   polaunch -n 2 train --config configs/recommender-ssd.yaml
model:
  type: recommender
  hidden: [64]
  tables:
    item: {dim: 64, keys_per_sample: 8, key_range: 1000000000000}
data:
  generate: {train: 100000000, test: 8192}
  shuffle: false
embedding:
  cache_mode: ssd
  device_rows: 16384
  host_rows: 32768
  optimizer: {type: lazy_adam, lr: 0.01}
global_batch: 4096
steps: 180
