# Airflow on Celery with two workers, and a synthetic warehouse of three sites. See docs/how-to/schedule.md.
#   python3 docker/generate_secrets.py && docker compose up --build
# tests/drills/test_celery.py starts its processes from the commands, settings and health checks in this file.
name: edrisk

x-airflow-environment: &airflow-environment
  EDRISK_WORKSPACE: /srv/workspace
  AIRFLOW_HOME: /srv/airflow
  AIRFLOW_CONN_WAREHOUSE: postgres://reader:${WAREHOUSE_READER_PASSWORD:?run docker/generate_secrets.py}@warehouse:5432/warehouse
  AIRFLOW__API__SECRET_KEY: ${API_SECRET:?run docker/generate_secrets.py}
  AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run docker/generate_secrets.py}
  AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?run docker/generate_secrets.py}@redis:6379/0
  AIRFLOW__CELERY__WORKER_CONCURRENCY: "2"
  AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
  AIRFLOW__CORE__DAGS_FOLDER: /opt/edrisk/dags
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run docker/generate_secrets.py}
  AIRFLOW__CORE__LOAD_EXAMPLES: "false"
  AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /srv/airflow/shared/passwords.json
  AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${AIRFLOW_DB_PASSWORD:?run docker/generate_secrets.py}@postgres:5432/airflow
  AIRFLOW__LOGGING__BASE_LOG_FOLDER: /srv/airflow/shared/logs
  # A dead worker's task is retried after this many seconds.
  AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT: "45"

x-checked: &checked
  interval: 30s
  timeout: 30s
  retries: 5
  start_period: 60s

x-airflow: &airflow
  image: edrisk
  pull_policy: never
  user: edrisk
  init: true
  restart: unless-stopped
  environment: *airflow-environment
  volumes:
    - workspace:/srv/workspace
    - airflow:/srv/airflow/shared
  depends_on: &after-set-up
    set-up: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

x-worker: &worker
  <<: *airflow
  # Logs are on a shared volume, so nothing needs to serve them.
  command: ["sh", "-c", "exec airflow celery worker --skip-serve-logs --celery-hostname $$WORKER"]
  healthcheck:
    <<: *checked
    test: ["CMD-SHELL", "celery --app airflow.providers.celery.executors.celery_executor.app inspect ping --timeout 10 --destination celery@$$WORKER"]
  depends_on:
    <<: *after-set-up
    api-server: { condition: service_healthy }

x-postgres: &postgres
  image: postgres:15
  user: postgres
  restart: unless-stopped
  healthcheck:
    <<: *checked
    interval: 5s
    test: ["CMD-SHELL", "pg_isready --host 127.0.0.1 --username $$POSTGRES_USER --dbname $$POSTGRES_DB"]

services:
  postgres:
    <<: *postgres
    environment:
      POSTGRES_DB: airflow
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${AIRFLOW_DB_PASSWORD:?run docker/generate_secrets.py}
    volumes:
      - postgres:/var/lib/postgresql/data

  warehouse:
    <<: *postgres
    environment:
      POSTGRES_DB: warehouse
      POSTGRES_USER: owner
      POSTGRES_PASSWORD: ${WAREHOUSE_OWNER_PASSWORD:?run docker/generate_secrets.py}
    volumes:
      - warehouse:/var/lib/postgresql/data
    ports:
      - 127.0.0.1:5433:5432

  redis:
    image: redis:7.0
    user: redis
    restart: unless-stopped
    # The password comes on stdin, where a list of processes does not show it.
    command: ["sh", "-c", "exec redis-server - --bind $$BIND --port $$PORT --save '' <<END\nrequirepass $$REDISCLI_AUTH\nEND"]
    environment:
      BIND: 0.0.0.0
      PORT: "6379"
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run docker/generate_secrets.py}
    healthcheck:
      <<: *checked
      interval: 5s
      test: ["CMD-SHELL", "redis-cli -p $$PORT ping | grep -q PONG"]

  set-up:
    <<: *airflow
    build: .
    restart: "no"
    command: ["sh", "-c", "airflow db migrate && python /opt/edrisk/docker/set_up.py"]
    environment:
      <<: *airflow-environment
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?run docker/generate_secrets.py}
      VISITS_PER_SITE: "4000"
      WAREHOUSE_OWNER_URL: postgresql://owner:${WAREHOUSE_OWNER_PASSWORD:?run docker/generate_secrets.py}@warehouse:5432/warehouse
      WAREHOUSE_READER_PASSWORD: ${WAREHOUSE_READER_PASSWORD:?run docker/generate_secrets.py}
    depends_on:
      postgres: { condition: service_healthy }
      warehouse: { condition: service_healthy }

  api-server:
    <<: *airflow
    command: ["airflow", "api-server"]
    environment:
      <<: *airflow-environment
      AIRFLOW__API__HOST: 0.0.0.0
      AIRFLOW__API__PORT: "8080"
    ports:
      - 127.0.0.1:8080:8080
    healthcheck:
      <<: *checked
      interval: 10s
      test: ["CMD-SHELL", "python -c \"from urllib.request import urlopen; urlopen('http://127.0.0.1:$$AIRFLOW__API__PORT/api/v2/version')\""]

  scheduler:
    <<: *airflow
    command: ["airflow", "scheduler", "--skip-serve-logs"]
    healthcheck:
      <<: *checked
      test: ["CMD-SHELL", "airflow jobs check --job-type SchedulerJob --local"]

  dag-processor:
    <<: *airflow
    command: ["airflow", "dag-processor"]
    healthcheck:
      <<: *checked
      test: ["CMD-SHELL", "airflow jobs check --job-type DagProcessorJob --local"]

  worker-1:
    <<: *worker
    environment:
      <<: *airflow-environment
      WORKER: worker-1

  worker-2:
    <<: *worker
    environment:
      <<: *airflow-environment
      WORKER: worker-2

  # Scores between the nights. It needs no Airflow, and so gets none of its secrets.
  watch:
    <<: *airflow
    command: ["edrisk", "watch"]
    environment:
      EDRISK_WORKSPACE: /srv/workspace
      EDRISK_CONNECTION_WAREHOUSE: postgresql://reader:${WAREHOUSE_READER_PASSWORD:?run docker/generate_secrets.py}@warehouse:5432/warehouse
    volumes:
      - workspace:/srv/workspace
    healthcheck:
      <<: *checked
      test: ["CMD-SHELL", "edrisk health"]
    depends_on:
      set-up: { condition: service_completed_successfully }

volumes:
  airflow:
  postgres:
  warehouse:
  workspace:
