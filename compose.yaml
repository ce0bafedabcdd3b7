# The sample shop on the production path. Run docker/make-env once, then `docker compose up --wait`.
# With `--profile sharded`, a router and two replicas of each shard run too.
name: adindex

x-adindex: &adindex
  build:
    context: .
    dockerfile: docker/Dockerfile
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["store:/var/lib/adindex"]
  environment: &settings
    ADINDEX_STORE: /var/lib/adindex/store
    MYSQL_URL: mysql://reader:${READER_PASSWORD:?run docker/make-env}@mysql:3306/shop
    # MySQL signs its own certificate here.
    MYSQL_TLS: unverified
    KAFKA_BROKERS: kafka:9092
    REDIS_URL: redis://:${REDIS_PASSWORD:?run docker/make-env}@redis:6379/0

x-checks: &checks
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 3m

x-role: &role
  <<: *adindex
  restart: unless-stopped
  depends_on:
    first-build: { condition: service_completed_successfully }

x-probe: &probe "import sys, urllib.request; urllib.request.urlopen(sys.argv[1], timeout=5)"

services:
  shop:
    <<: *adindex
    command: [sh, -c, "python -m adindex.demo.sql > shop.sql"]
    working_dir: /shop
    volumes: ["shop:/shop"]
    environment: {}

  mysql:
    image: mysql:8.4.4
    command: [--server-id=1, --binlog-row-metadata=FULL]
    restart: unless-stopped
    environment:
      MYSQL_ROOT_PASSWORD: ${MYSQL_ROOT_PASSWORD:?run docker/make-env}
      READER_PASSWORD: ${READER_PASSWORD:?run docker/make-env}
    volumes:
      - mysql:/var/lib/mysql
      - shop:/shop:ro
      - ./docker/load-shop.sh:/docker-entrypoint-initdb.d/load-shop.sh:ro
    ports: ["127.0.0.1:${MYSQL_PORT:-3306}:3306"]
    depends_on:
      shop: { condition: service_completed_successfully }
    healthcheck:
      <<: *checks
      # Over TCP, which stays closed until the shop is loaded.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1, --silent]

  kafka:
    image: apache/kafka:4.1.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *checks
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9092"]

  redis:
    image: redis:7.4.2-bookworm
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?run docker/make-env}"]
    restart: unless-stopped
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run docker/make-env}
    volumes: ["redis:/data"]
    healthcheck:
      <<: *checks
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]

  # Builds only into an empty store, so that a restart goes on from the version that it has.
  first-build:
    <<: *adindex
    command: [sh, -c, "adindex versions --json | grep -q '\"version\"' || adindex build"]
    depends_on:
      mysql: { condition: service_healthy }
      kafka: { condition: service_healthy }
      redis: { condition: service_healthy }

  binlog:
    <<: *role
    command: [adindex, binlog, --metrics-port, "9101"]
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, *probe, "http://127.0.0.1:9101/healthz"]

  stream:
    <<: *role
    command: [adindex, stream, --metrics-port, "9102"]
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, *probe, "http://127.0.0.1:9102/healthz"]

  jobs:
    <<: *role
    command: [adindex, jobs, --metrics-port, "9103"]
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, *probe, "http://127.0.0.1:9103/healthz"]

  serve:
    <<: *role
    command: [adindex, serve, --host, 0.0.0.0, --port, "8000", --workers, "2"]
    environment: &serving
      <<: *settings
      ADINDEX_ADMIN_TOKEN: ${ADINDEX_ADMIN_TOKEN:?run docker/make-env}
      ADINDEX_LOOKUP_TOKEN: ${ADINDEX_LOOKUP_TOKEN:?run docker/make-env}
    ports: ["127.0.0.1:${ADINDEX_PORT:-8000}:8000"]
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, *probe, "http://127.0.0.1:8000/readyz"]

  shard-0-a: &shard
    <<: *role
    profiles: [sharded]
    environment: *serving
    command: [adindex, serve, --shard, "0", --host, 0.0.0.0, --port, "8001"]
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, *probe, "http://127.0.0.1:8001/readyz"]

  shard-0-b:
    <<: *shard
    command: [adindex, serve, --shard, "0", --host, 0.0.0.0, --port, "8002"]
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, *probe, "http://127.0.0.1:8002/readyz"]

  shard-1-a:
    <<: *shard
    command: [adindex, serve, --shard, "1", --host, 0.0.0.0, --port, "8003"]
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, *probe, "http://127.0.0.1:8003/readyz"]

  shard-1-b:
    <<: *shard
    command: [adindex, serve, --shard, "1", --host, 0.0.0.0, --port, "8004"]
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, *probe, "http://127.0.0.1:8004/readyz"]

  route:
    <<: *role
    profiles: [sharded]
    command:
      - adindex
      - route
      - --host=0.0.0.0
      - --port=8080
      - --replica=http://shard-0-a:8001
      - --replica=http://shard-0-b:8002
      - --replica=http://shard-1-a:8003
      - --replica=http://shard-1-b:8004
    volumes: []
    environment:
      ADINDEX_LOOKUP_TOKEN: ${ADINDEX_LOOKUP_TOKEN:?run docker/make-env}
    ports: ["127.0.0.1:${ADINDEX_ROUTER_PORT:-8080}:8080"]
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, *probe, "http://127.0.0.1:8080/readyz"]

volumes:
  shop:
  mysql:
  kafka:
  redis:
  store:
