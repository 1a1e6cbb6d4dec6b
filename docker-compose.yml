# One node:   LIVEGRAFT_TOKEN=... docker compose up
# A cluster:  LIVEGRAFT_TOKEN=... LIVEGRAFT_SCHEDULER=tcp://scheduler:8786 \
#               docker compose --profile cluster up --scale worker=4

x-livegraft: &livegraft
  build: .
  init: true
  restart: unless-stopped

x-dask: &dask
  <<: *livegraft
  profiles: [cluster]
  networks: [search]
  healthcheck:
    disable: true

services:
  server:
    <<: *livegraft
    environment:
      LIVEGRAFT_TOKEN: ${LIVEGRAFT_TOKEN:?choose a token, such as the output of openssl rand -hex 16}
      LIVEGRAFT_READ_TOKEN: ${LIVEGRAFT_READ_TOKEN:-}
      LIVEGRAFT_EVOLVERS: ${LIVEGRAFT_EVOLVERS:-}
      LIVEGRAFT_SCHEDULER: ${LIVEGRAFT_SCHEDULER:-}
    ports: ["127.0.0.1:8000:8000"]
    networks: [default, search]
    volumes: ["data:/data"]
    stop_grace_period: 30s

  scheduler:
    <<: *dask
    command: dask scheduler --port 8786 --no-dashboard

  worker:
    <<: *dask
    command: nice dask worker tcp://scheduler:8786 --nthreads 1 --no-dashboard
    depends_on: [scheduler]
    scale: 2

networks:
  # Dask runs any code that it is sent, so its network has no way in or out.
  search:
    internal: true

volumes:
  data:
