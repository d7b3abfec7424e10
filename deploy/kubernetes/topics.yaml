apiVersion: batch/v1
kind: Job
metadata: { name: snapstream-topics }
spec:
  ttlSecondsAfterFinished: 600
  template:
    spec:
      restartPolicy: OnFailure
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: topics
          image: snapstream-worker
          args: ["topics", "create", "--partitions", "12"]
          envFrom:
            - configMapRef: { name: snapstream }
            - secretRef: { name: snapstream, optional: true }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 256Mi }
