model: {"type": "mlp", "hidden": [40, 24], "init": "mlp-start.safetensors"}
data: {"train": "train.csv", "test": "test.csv", "shuffle": false}
steps: 20
global_batch: 12
optimizer: {"type": "sgd", "lr": 0.05, "momentum": 0.9, "weight_decay": 0.01}
