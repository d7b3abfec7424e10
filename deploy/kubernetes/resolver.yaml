apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: snapstream-resolver
  labels: { snapstream/metrics: "true" }
spec:
  replicas: 1
  serviceName: snapstream-resolver
  # Otherwise a pod that is not ready could not be replaced.
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: snapstream-resolver }
  template:
    metadata:
      labels: { app: snapstream-resolver }
    spec:
      containers:
        - name: snapstream
          image: snapstream-trainer
          # The page listens on loopback alone; reach it with kubectl port-forward.
          args: ["resolver", "--state", "/data/state", "--page-port", "8080"]
          resources:
            requests: { cpu: "2", memory: 2Gi }
            limits: { memory: 8Gi }
          volumeMounts: [{ name: data, mountPath: /data }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
