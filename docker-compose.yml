# A team's service on one machine. See docs/service.md.
#
#   echo "POSTGRES_PASSWORD=$(openssl rand -hex 24)" > .env
#   docker compose run --rm migrate token create --name admin
#   docker compose --profile gpu up --detach        # leave out the profile on a machine with no GPU

name: warptune

x-environment: &environment
  WARPTUNE_DB: postgresql://warptune@db/warptune
  PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}

x-warptune: &warptune
  build: .
  init: true
  environment: *environment
  volumes:
    - home:/var/lib/warptune # compiled kernels, and the locks that keep two workers off one GPU
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-lasting: &lasting
  <<: *warptune
  restart: unless-stopped
  stop_grace_period: 15s
  depends_on:
    migrate:
      condition: service_completed_successfully

x-worker: &worker
  <<: *lasting
  healthcheck:
    test: [CMD, python, -m, warptune_service.health, worker]
    interval: 30s
    timeout: 15s
    start_period: 30s

services:
  db:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: warptune
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    volumes:
      - db:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the image's first start runs a temporary server on the Unix socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, warptune]
      interval: 2s
      retries: 30

  migrate:
    <<: *warptune
    command: [migrate]
    depends_on:
      db:
        condition: service_healthy

  api:
    <<: *lasting
    command: [serve, --no-worker]
    environment:
      <<: *environment
      WARPTUNE_HOST: 0.0.0.0
    ports:
      - ${WARPTUNE_PUBLISH:-127.0.0.1:8750}:8750
    healthcheck:
      test: [CMD, python, -m, warptune_service.health, api]
      interval: 10s
      timeout: 15s
      start_period: 30s

  estimator:
    <<: *worker
    command: [worker, --estimate]

  # For each further GPU, copy this service and change its name and `device_ids`. The command stays as it is.
  gpu-0:
    <<: *worker
    profiles: [gpu]
    command: [worker, --device, "0"]
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              device_ids: ["0"]
              capabilities: [gpu]

volumes:
  db:
  home:
