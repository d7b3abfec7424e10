# TLS and SCRAM-SHA-512, for the pods and for KEDA, with the user and password in the Secret snapstream.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [authentication.yaml]

configMapGenerator:
  - name: snapstream
    behavior: merge
    literals: [SNAPSTREAM_SASL_MECHANISM=SCRAM-SHA-512]

patches:
  - target: { kind: ScaledObject }
    patch: |-
      - { op: add, path: /spec/triggers/0/metadata/tls, value: enable }
      - { op: add, path: /spec/triggers/0/metadata/sasl, value: scram_sha512 }
      - { op: add, path: /spec/triggers/0/authenticationRef, value: { name: snapstream } }
