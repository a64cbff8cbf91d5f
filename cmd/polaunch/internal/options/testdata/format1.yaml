format: 1
num-instances: 4
num-replicas: 8
host:
    - a:2
    - b:2
env:
    - A=1
numa-aware: true
grace: 30s
log-dir: logs
