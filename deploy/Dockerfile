# From the repository's root: docker build -f deploy/Dockerfile --target worker -t snapstream-worker .
FROM python:3.11-slim AS base
ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1 SNAPSTREAM_METRICS_HOST=0.0.0.0 SNAPSTREAM_METRICS_PORT=9100
RUN useradd --uid 10001 --create-home snapstream
RUN pip install "pip>=25.1"
WORKDIR /app
COPY pyproject.toml README.md LICENSE ./
EXPOSE 9100
ENTRYPOINT ["snapstream"]

FROM base AS trainer
RUN pip install torch --index-url https://download.pytorch.org/whl/cpu
COPY snapstream snapstream
COPY trainer trainer
RUN pip install ".[avro]"
RUN install -d -o snapstream /data
USER 10001
CMD ["trainer", "--state", "/data/state"]

FROM base AS worker
RUN pip install --group worker
COPY snapstream snapstream
COPY trainer trainer
RUN pip install --no-deps .
USER 10001
CMD ["worker"]
