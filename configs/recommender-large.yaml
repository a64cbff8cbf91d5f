# RecSDK's "large scale" workload on generated data. On two replicas the 40 tables and their
# optimizer state are more than a device holds, so the device caches rows from host memory.
#   polaunch -n 2 train --config configs/recommender-large.yaml
model:
  type: recommender
  hidden: [128, 64]
  tables:
    t00: &table {dim: 8, keys_per_sample: 1, key_range: 500000, vocabulary: 500000, send_count: auto}
    t01: *table
    t02: *table
    t03: *table
    t04: *table
    t05: *table
    t06: *table
    t07: *table
    t08: *table
    t09: *table
    t10: *table
    t11: *table
    t12: *table
    t13: *table
    t14: *table
    t15: *table
    t16: *table
    t17: *table
    t18: *table
    t19: *table
    t20: *table
    t21: *table
    t22: *table
    t23: *table
    t24: *table
    t25: *table
    t26: *table
    t27: *table
    t28: *table
    t29: *table
    t30: *table
    t31: *table
    t32: *table
    t33: *table
    t34: *table
    t35: *table
    t36: *table
    t37: *table
    t38: *table
    t39: *table
data:
  generate: {train: 100000000, test: 19200}
  shuffle: false
optimizer: {type: adam, lr: 0.01}
embedding:
  cache_mode: ddr
  device_rows: 65536
  optimizer: {type: lazy_adam, lr: 0.01}
micro_batch: 9600
steps: 50
