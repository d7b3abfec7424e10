apiVersion: apps/v1
kind: Deployment
metadata: { name: snapstream-worker }
spec:
  selector:
    matchLabels: { app: snapstream-worker }
  template:
    metadata:
      labels: { app: snapstream-worker }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9100" }
    spec:
      terminationGracePeriodSeconds: 15
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: worker
          image: snapstream-worker
          args: ["worker"]
          envFrom:
            - configMapRef: { name: snapstream }
            - secretRef: { name: snapstream, optional: true }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          ports: [{ name: metrics, containerPort: 9100 }]
          startupProbe: { httpGet: { path: /healthz, port: metrics }, periodSeconds: 2, failureThreshold: 60 }
          livenessProbe: { httpGet: { path: /healthz, port: metrics }, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /readyz, port: metrics }, timeoutSeconds: 5 }
          resources:
            requests: { cpu: "1", memory: 300Mi }
            limits: { memory: 512Mi }
