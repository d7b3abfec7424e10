apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: snapstream-trainer
  labels: { snapstream/metrics: "true" }
spec:
  replicas: 1
  serviceName: snapstream-trainer
  # Otherwise a pod that is not ready could not be replaced.
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: snapstream-trainer }
  template:
    metadata:
      labels: { app: snapstream-trainer }
    spec:
      containers:
        - name: snapstream
          image: snapstream-trainer
          args: ["trainer", "--state", "/data/state"]
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { memory: 10Gi }
          volumeMounts: [{ name: data, mountPath: /data }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
