# A whole system on one machine, to try things out. Only loopback ports are published:
# Kafka on 9092, the resolver's page on 8080, Prometheus on 9090 and Grafana on 3000.
name: snapstream

x-service: &service
  build: { context: .., dockerfile: deploy/Dockerfile, target: worker }
  environment:
    SNAPSTREAM_BROKER: kafka:19092
  depends_on:
    topics: { condition: service_completed_successfully }
  restart: unless-stopped
  stop_grace_period: 15s

services:
  kafka:
    image: apache/kafka:4.1.2
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: ["CMD", "/opt/kafka/bin/kafka-broker-api-versions.sh", "--bootstrap-server", "localhost:19092"]
      interval: 10s
      retries: 12

  topics:
    <<: *service
    command: ["topics", "create", "--partitions", "12"]
    depends_on:
      kafka: { condition: service_healthy }
    restart: "no"

  trainer:
    <<: *service
    build: { context: .., dockerfile: deploy/Dockerfile, target: trainer }
    command: ["trainer", "--state", "/data/state"]
    volumes: ["trainer:/data"]

  worker:
    <<: *service
    command: ["worker"]
    deploy: { replicas: 2 }

  matcher:
    <<: *service
    command: ["match"]

  resolver:
    <<: *service
    build: { context: .., dockerfile: deploy/Dockerfile, target: trainer }
    command: ["resolver", "--state", "/data/state", "--page-host", "0.0.0.0", "--page-port", "8080"]
    environment:
      SNAPSTREAM_BROKER: kafka:19092
      SNAPSTREAM_PAGE_TOKEN: ${PAGE_TOKEN:?set it to a password of 16 characters or more, for the page}
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["resolver:/data"]

  linker:
    <<: *service
    command: ["link"]

  # Only with --profile follow.
  follower:
    <<: *service
    command: ["follow", "${FOLLOW_TOPIC:-records}"]
    profiles: [follow]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./monitoring:/etc/prometheus:ro"]

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
    volumes:
      - ./monitoring/grafana-datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./monitoring/grafana-provider.yml:/etc/grafana/provisioning/dashboards/snapstream.yml:ro
      - ./monitoring/dashboard.json:/var/lib/grafana/dashboards/snapstream.json:ro

volumes:
  kafka:
  trainer:
  resolver:
