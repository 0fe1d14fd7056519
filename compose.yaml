# The agents of langgraph.json on two instances. See docs/deployment.md.
services:
  server:
    build: .
    deploy:
      replicas: 2
    ports:
      - 127.0.0.1:2026-2027:2026
    env_file: .env
    environment:
      SURESTEP_TOKENS: ${SURESTEP_TOKENS:?Set it in .env, as docs/deployment.md shows}
      SURESTEP_DATABASE_URL: postgresql://postgres:${POSTGRES_PASSWORD:?Set it in .env}@postgres/postgres
      SURESTEP_REDIS_URL: redis://redis:6379
      SURESTEP_CHROMA_URL: http://chroma:8000
    volumes:
      - home:/home/surestep
    depends_on:
      postgres:
        condition: service_healthy
      redis:
        condition: service_healthy
      chroma:
        condition: service_started
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:2026/ready')"]
      start_period: 60s
    stop_grace_period: 45s
    restart: unless-stopped

  postgres:
    image: postgres:17
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres]
      interval: 2s
      retries: 30
    restart: unless-stopped

  redis:
    image: redis:8
    # Events wait here until an instance takes them.
    command: [redis-server, --appendonly, "yes"]
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 30
    restart: unless-stopped

  chroma:
    image: chromadb/chroma:1.5.9
    volumes:
      - chroma:/data
    restart: unless-stopped

volumes:
  home:
  postgres:
  redis:
  chroma:
