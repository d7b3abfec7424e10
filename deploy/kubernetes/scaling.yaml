apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: { name: snapstream-worker }
spec:
  scaleTargetRef: { name: snapstream-worker }
  minReplicaCount: 1
  # The partition count in topics.yaml: a further worker would have nothing to read.
  maxReplicaCount: 12
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: set by the kustomization
        consumerGroup: snapstream.workers
        topic: snapstream.entities
        # Offsets are committed once a second, so a busy worker always shows a second's worth.
        lagThreshold: "200000"
        offsetResetPolicy: earliest
        # The protocol that KEDA speaks. Its default is 1.0.0, and Kafka 4 promises nothing before 2.1.
        version: 2.8.0
