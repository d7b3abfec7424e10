apiVersion: apps/v1
kind: Deployment
metadata:
  name: snapstream-follower
  labels: { snapstream/metrics: "true" }
spec:
  selector:
    matchLabels: { app: snapstream-follower }
  template:
    metadata:
      labels: { app: snapstream-follower }
    spec:
      containers:
        - name: snapstream
          image: snapstream-worker
          # Your topic, and a name for its source. Copy this file for each further topic.
          args: ["follow", "shop.public.customers", "--source", "shop"]
          resources:
            requests: { cpu: 500m, memory: 200Mi }
            limits: { memory: 1Gi }
