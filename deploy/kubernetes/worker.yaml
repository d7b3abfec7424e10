apiVersion: apps/v1
kind: Deployment
metadata:
  name: snapstream-worker
  labels: { snapstream/metrics: "true" }
spec:
  selector:
    matchLabels: { app: snapstream-worker }
  template:
    metadata:
      labels: { app: snapstream-worker }
    spec:
      containers:
        - name: snapstream
          image: snapstream-worker
          args: ["worker"]
          resources:
            requests: { cpu: "1", memory: 512Mi }
            # A swap between models of the largest size peaks at about 1 GiB.
            limits: { memory: 1536Mi }
