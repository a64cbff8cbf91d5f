# RecSDK's "simple" workload on generated data: static shapes, admission, eviction and padding keys.
#   polaunch -n 2 train --config configs/recommender-simple.yaml
model:
  type: recommender
  hidden: [1024, 512, 256, 128]
  tables:
    user:
      dim: 32
      keys_per_sample: 8
      key_range_per_replica: 200000
      send_count: auto
      vocabulary: auto
      access_threshold: 2
      eviction_threshold: 2
      padding_keys: [666, 777]
    item:
      dim: 8
      keys_per_sample: 16
      key_range_per_replica: 80000
      send_count: auto
      vocabulary: auto
      access_threshold: 2
      eviction_threshold: 2
      padding_keys: [666, 777]
    category:
      dim: 8
      keys_per_sample: 3
      key_range_per_replica: 5000
      send_count: auto
      vocabulary: auto
      access_threshold: 2
      eviction_threshold: 2
      padding_keys: [666, 777]
data:
  generate: {train: 100000000, test: 16384}
  shuffle: false # the generated times rise with the samples
optimizer: {type: adam, lr: 0.01}
embedding:
  optimizer: {type: lazy_adam, lr: 0.01}
  evict_every_steps: 50
random_seed: 128
micro_batch: 4096
steps: 100
