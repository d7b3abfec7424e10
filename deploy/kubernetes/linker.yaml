apiVersion: apps/v1
kind: Deployment
metadata:
  name: snapstream-linker
  labels: { snapstream/metrics: "true" }
spec:
  selector:
    matchLabels: { app: snapstream-linker }
  template:
    metadata:
      labels: { app: snapstream-linker }
    spec:
      containers:
        - name: snapstream
          image: snapstream-worker
          args: ["link"]
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 4Gi }
