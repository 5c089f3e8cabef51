# The agent on a CPU, for amd64 or arm64. From the top of the source:
#   docker build --file deploy/device/Dockerfile --tag diascreen-agent .
FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE NOTICE ./
COPY edge_agent edge_agent
COPY cloud_trainer cloud_trainer
RUN python -m venv /opt/diascreen && /opt/diascreen/bin/pip install --no-cache-dir .

FROM python:3.12-slim
RUN useradd --uid 10001 --user-group --home-dir /var/lib/diascreen diascreen \
    && install -d -m 0700 -o diascreen -g diascreen /var/lib/diascreen
COPY --from=build /opt/diascreen /opt/diascreen
ENV PATH=/opt/diascreen/bin:$PATH DIASCREEN_HOME=/var/lib/diascreen
USER 10001
VOLUME /var/lib/diascreen
HEALTHCHECK --interval=60s --timeout=30s CMD edge-agent status --json | grep --quiet '"running": true'
ENTRYPOINT ["edge-agent"]
CMD ["run"]
