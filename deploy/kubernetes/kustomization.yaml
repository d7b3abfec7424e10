apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [topics.yaml, trainer.yaml, worker.yaml, scaling.yaml]

images:
  - { name: snapstream-worker, newName: snapstream-worker, newTag: 0.1.0 }
  - { name: snapstream-trainer, newName: snapstream-trainer, newTag: 0.1.0 }

# Passwords go in a Secret of the same name, which the pods read if it exists.
configMapGenerator:
  - name: snapstream
    literals:
      - SNAPSTREAM_BROKER=kafka:9092
      - SNAPSTREAM_LOG_FORMAT=json

replacements:
  - source: { kind: ConfigMap, name: snapstream, fieldPath: data.SNAPSTREAM_BROKER }
    targets:
      - select: { kind: ScaledObject }
        fieldPaths: [spec.triggers.0.metadata.bootstrapServers]
