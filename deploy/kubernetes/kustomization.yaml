apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Leave out scaling.yaml, and the replacement below, on a cluster without KEDA.
resources: [topics.yaml, trainer.yaml, worker.yaml, matcher.yaml, resolver.yaml, linker.yaml, scaling.yaml]

# Any of: follow (feed from a topic of your own), scram (TLS and SCRAM), private-ca (after scram).
components: []

images:
  - { name: snapstream-worker, newName: snapstream-worker, newTag: 0.2.0 }
  - { name: snapstream-trainer, newName: snapstream-trainer, newTag: 0.2.0 }

# Passwords go in a Secret of the same name, which the pods read if it exists.
configMapGenerator:
  - name: snapstream
    literals:
      # With its namespace, since KEDA looks the name up from its own. So must the brokers advertise theirs.
      - SNAPSTREAM_BROKER=kafka.kafka.svc.cluster.local:9092
      - SNAPSTREAM_LOG_FORMAT=json

patches:
  - { path: every-pod.yaml, target: { kind: Deployment|StatefulSet|Job } }
  - { path: probes.yaml, target: { labelSelector: snapstream/metrics=true } }

replacements:
  - source: { kind: ConfigMap, name: snapstream, fieldPath: data.SNAPSTREAM_BROKER }
    targets:
      - select: { kind: ScaledObject }
        fieldPaths: [spec.triggers.0.metadata.bootstrapServers]
