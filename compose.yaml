# docs/running.md says what to put in .env. Label Studio and the backend are published to this machine only.
x-eventsift: &eventsift
  build: .
  restart: unless-stopped
  env_file: .env
  environment:
    LABEL_STUDIO_PASSWORD: ""  # .env has it for Label Studio alone
    LABEL_STUDIO_URL: http://label-studio:8080
    LABEL_STUDIO_API_KEY: ${LABEL_STUDIO_API_KEY:?Put 40 random hex digits in .env}
    EVENTSIFT_LABEL_STUDIO_LINK: ${EVENTSIFT_LABEL_STUDIO_LINK:-http://localhost:8080}
    REDIS_URL: redis://redis:6379/0
    BASIC_AUTH_USER: eventsift
    BASIC_AUTH_PASS: ${BASIC_AUTH_PASS:?Put a password for the backend in .env}
  volumes:
    - eventsift:/data
  depends_on:
    - label-studio
    - redis

services:
  label-studio:
    image: heartexlabs/label-studio:1.23.2
    restart: unless-stopped
    ports:
      - 127.0.0.1:8080:8080
    environment:
      LABEL_STUDIO_USERNAME: ${LABEL_STUDIO_USERNAME:?Put your email address in .env}
      LABEL_STUDIO_PASSWORD: ${LABEL_STUDIO_PASSWORD:?Put a password for Label Studio in .env}
      LABEL_STUDIO_USER_TOKEN: ${LABEL_STUDIO_API_KEY:?Put 40 random hex digits in .env}
      LABEL_STUDIO_ENABLE_LEGACY_API_TOKEN: "true"
      LABEL_STUDIO_DISABLE_SIGNUP_WITHOUT_LINK: "true"
      COLLECT_ANALYTICS: "false"
      SENTRY_DSN: ""
      FRONTEND_SENTRY_DSN: ""
      # Without both, Label Studio refuses the backend's private address.
      ML_BLOCK_LOCAL_IP: "false"
      SSRF_PROTECTION_ENABLED: "false"
    volumes:
      - label-studio:/label-studio/data

  backend:
    <<: *eventsift
    ports:
      - 127.0.0.1:9090:9090
    networks:
      default:
        # Label Studio creates no webhook for a host name without a dot.
        aliases:
          - backend.internal

  worker:
    <<: *eventsift
    command: ["eventsift", "worker"]
    healthcheck:
      disable: true

  redis:
    image: redis:7-alpine
    restart: unless-stopped
    volumes:
      - redis:/data

volumes:
  label-studio:
  eventsift:
  redis:
