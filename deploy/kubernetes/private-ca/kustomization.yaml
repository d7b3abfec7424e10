# Has the pods and KEDA trust the authority in the Secret snapstream-ca, under the key ca.crt.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

configMapGenerator:
  - name: snapstream
    behavior: merge
    literals: [SNAPSTREAM_TLS_CA_FILE=/etc/snapstream/ca.crt]

patches:
  - target: { kind: TriggerAuthentication }
    patch: |-
      - { op: add, path: /spec/secretTargetRef/-, value: { parameter: ca, name: snapstream-ca, key: ca.crt } }
  - target: { kind: Deployment|StatefulSet|Job }
    patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata: { name: any }
      spec:
        template:
          spec:
            containers:
              - name: snapstream
                volumeMounts: [{ name: authority, mountPath: /etc/snapstream, readOnly: true }]
            volumes: [{ name: authority, secret: { secretName: snapstream-ca } }]
