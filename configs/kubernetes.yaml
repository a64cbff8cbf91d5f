# A job on four pods, each of which runs its own polaunch. NOT YET TRIED ON A CLUSTER:
# only the same command line on test hosts has been.
#
#   kubectl create secret generic polaunch --from-file=token=<(openssl rand -hex 32)
#   kubectl apply -f configs/kubernetes.yaml
#   kubectl logs -f --tail=-1 -l job-name=train,batch.kubernetes.io/job-completion-index=0
#
# The image needs polaunch on its PATH. Pod 0 leads the job, and the run's folder is on
# its disk. If any pod is evicted, pod 0 too, the others wait for its replacement, and
# the job goes on from the snapshots in their memory.
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None # gives each pod the name train-INDEX.train
  publishNotReadyAddresses: true
  selector:
    job-name: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  # polaunch restarts instances itself, so a pod is replaced only if it was evicted or killed.
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
      - action: FailJob
        onExitCodes: {containerName: polaunch, operator: NotIn, values: [137, 143]}
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      terminationGracePeriodSeconds: 30 # longer than --grace
      containers:
        - name: polaunch
          image: your-registry.example/polaunch:latest
          workingDir: /work
          command:
            - polaunch
            - --nnodes=4
            - --node-rank=$(NODE_INDEX)
            - --rdzv-endpoint=train-0.train:29400
            - --nproc-per-node=2
            - train
          env:
            - name: NODE_INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: POLAUNCH_TOKEN
              valueFrom:
                secretKeyRef: {name: polaunch, key: token}
          volumeMounts:
            - {name: work, mountPath: /work}
      volumes:
        - name: work
          emptyDir: {} # use a persistent volume to keep the run's folder
