# From the repository's root: docker build --file deploy/hub/Dockerfile --tag diascreen-hub:0.1.0 .
FROM python:3.12-slim
COPY pyproject.toml constraints.txt README.md LICENSE NOTICE /source/
COPY edge_agent /source/edge_agent
COPY cloud_trainer /source/cloud_trainer
RUN pip install --no-cache-dir --constraint /source/constraints.txt '/source[cloud,postgres,s3]' \
    && useradd --uid 10001 --home-dir /hub --create-home hub
USER 10001
ENV DIASCREEN_HOME=/hub
EXPOSE 7443 8443
ENTRYPOINT ["cloud-trainer"]
CMD ["hub"]
