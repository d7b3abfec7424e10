apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: { name: snapstream }
spec:
  secretTargetRef:
    - { parameter: username, name: snapstream, key: SNAPSTREAM_SASL_USERNAME }
    - { parameter: password, name: snapstream, key: SNAPSTREAM_SASL_PASSWORD }
