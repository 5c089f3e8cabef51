# One hub with PostgreSQL and Mosquitto, on one machine. docs/scale.md gives the steps.
x-trainer: &trainer
  image: diascreen-hub:0.1.0
  user: ${KEY_OWNER:?the UID:GID that owns home/keys}
  restart: unless-stopped
  environment:
    PGPASSWORD: ${PGPASSWORD:?a password for the database}
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:
    AWS_ENDPOINT_URL:
  volumes:
    - ./home:/hub
    - ./config.toml:/hub/config.toml:ro

services:
  hub:
    <<: *trainer
    build:
      context: ../..
      dockerfile: deploy/hub/Dockerfile
    ports: ["7443:7443", "127.0.0.1:8443:8443"] # the dashboard, to this machine alone
    depends_on:
      postgres: {condition: service_healthy}
      mosquitto: {condition: service_started}

  # Without it no head is tuned, and none that later reads show to be worse is rolled back.
  retrain:
    <<: *trainer
    pull_policy: never # the hub's service builds the image
    command: [retrain, --every, "24"]
    depends_on: [hub]

  mosquitto:
    image: eclipse-mosquitto:2.0
    user: ${KEY_OWNER:?the UID:GID that owns home/keys}
    restart: unless-stopped
    ports: ["8883:8883"]
    # Not the authority's key, nor the release key.
    volumes:
      - ./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - ./acl:/mosquitto/config/acl:ro
      - ./home/keys/authority.pem:/mosquitto/keys/authority.pem:ro
      - ./home/keys/replica.pem:/mosquitto/keys/replica.pem:ro
      - ./home/keys/hub.pem:/mosquitto/keys/hub.pem:ro
      - ./home/keys/hub.key:/mosquitto/keys/hub.key:ro

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: diascreen
      POSTGRES_PASSWORD: ${PGPASSWORD:?a password for the database}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=diascreen]
      interval: 5s
      retries: 20

volumes:
  database:
