apiVersion: batch/v1
kind: Job
metadata: { name: snapstream-topics }
spec:
  ttlSecondsAfterFinished: 600
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: snapstream
          image: snapstream-worker
          args: ["topics", "create", "--partitions", "12"]
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 256Mi }
