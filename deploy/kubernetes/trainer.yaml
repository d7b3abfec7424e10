apiVersion: apps/v1
kind: StatefulSet
metadata: { name: snapstream-trainer }
spec:
  replicas: 1
  serviceName: snapstream-trainer
  # Otherwise a trainer that is not ready could not be replaced.
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: snapstream-trainer }
  template:
    metadata:
      labels: { app: snapstream-trainer }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9100" }
    spec:
      terminationGracePeriodSeconds: 30
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: trainer
          image: snapstream-trainer
          args: ["trainer", "--state", "/data/state", "--graph", "/data/graph"]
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
            requests: { cpu: "2", memory: 4Gi }
            limits: { memory: 10Gi }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - { name: scratch, emptyDir: {} }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
