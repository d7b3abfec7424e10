apiVersion: apps/v1
kind: Deployment
metadata:
  name: snapstream-matcher
  labels: { snapstream/metrics: "true" }
spec:
  selector:
    matchLabels: { app: snapstream-matcher }
  template:
    metadata:
      labels: { app: snapstream-matcher }
    spec:
      containers:
        - name: snapstream
          image: snapstream-worker
          args: ["match"]
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 4Gi }
