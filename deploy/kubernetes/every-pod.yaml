apiVersion: apps/v1
kind: Deployment
metadata: { name: any }
spec:
  template:
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: snapstream
          envFrom:
            - configMapRef: { name: snapstream }
            - secretRef: { name: snapstream, optional: true }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts: [{ name: scratch, mountPath: /tmp }]
      volumes: [{ name: scratch, emptyDir: {} }]
