# NOT RUN: this file has never been started. See docs/reference/workers.md.
name: demur

x-demur: &demur
  build: .
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 2m
  # DEMUR_* settings and models' keys, alike for the server and the workers.
  env_file: [{ path: .env, required: false }]
  environment:
    DEMUR_DATABASE: postgresql://demur@postgres/demur
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?put POSTGRES_PASSWORD in .env}
    DEMUR_TEMPORAL: temporal:7233
  volumes:
    - home:/var/lib/demur
    - /tmp # Uploads wait here, and may be too large for memory.
  depends_on:
    postgres: { condition: service_healthy }
    temporal: { condition: service_healthy }

services:
  server:
    <<: *demur
    ports: ["127.0.0.1:8787:8787"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8787/readyz')"]
      start_period: 2m

  worker:
    <<: *demur
    command: [worker]
    deploy: { replicas: 2 }

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: demur
      POSTGRES_PASSWORD: *password
    volumes: ["ledger:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, demur]
      interval: 5s

  # The development server, with no authentication and no stored state: demur rebuilds what it forgets.
  temporal:
    image: temporalio/temporal:${TEMPORAL_TAG:-latest}
    restart: unless-stopped
    command: [server, start-dev, --headless, --ip, 0.0.0.0]
    healthcheck:
      test: [CMD, temporal, operator, cluster, health]
      interval: 5s

volumes:
  home:
  ledger:
