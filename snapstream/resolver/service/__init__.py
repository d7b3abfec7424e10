"""The resolver on Kafka: it keeps the `resolved` topic true while records come, change and go."""
