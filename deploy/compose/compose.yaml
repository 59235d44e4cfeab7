# One machine's Slipway. docs/how-to/deployment.md says how to make ./credentials.
name: slipway

x-common: &common
  image: slipway
  pull_policy: never
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]

x-service: &service
  <<: *common
  stop_grace_period: 10m
  depends_on: [nats]
  healthcheck:
    test:
      [
        CMD,
        /opt/slipway/libexec/node,
        -e,
        "fetch('http://127.0.0.1:7422/readyz').then((r) => process.exit(r.ok ? 0 : 1))",
      ]
    interval: 15s

x-environment: &environment
  SLIPWAY_CONFIG: /etc/slipway/slipway.settings.json
  SLIPWAY_STATUS_LISTEN: 0.0.0.0:7422

services:
  nats:
    <<: *common
    # One service builds the image for all, since several builds of one tag collide.
    build:
      context: ../..
      dockerfile: deploy/container/Containerfile
    entrypoint: [/opt/slipway/libexec/guard-nats-server, /var/lib/slipway, "16"]
    command: [/opt/slipway/libexec/nats-server, --config, nats.conf, --store_dir, /var/lib/slipway]
    working_dir: /etc/slipway
    volumes: ["./credentials/nats:/etc/slipway:ro", "nats:/var/lib/slipway"]

  control:
    <<: *service
    command: [serve, orchestrator, registry, kube]
    environment:
      <<: *environment
      SLIPWAY_IMAGE_URL: https://control:7421
    # For other machines, add their name for this one to --control, and publish the port on its address.
    ports: ["127.0.0.1:7420:7420"]
    volumes: ["./credentials/control:/etc/slipway:ro", "images:/var/lib/slipway"]

  agent:
    <<: *service
    command: [serve, host-agent]
    environment: *environment
    volumes: ["./credentials/agent-default:/etc/slipway:ro"]

volumes:
  nats:
  images:
