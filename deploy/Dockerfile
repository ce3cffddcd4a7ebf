# From the repository's root:
# docker build --file deploy/Dockerfile --tag registry.example.com/opskit:0.1.0 .
FROM python:3.12-slim
COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY opskit /src/opskit
COPY notebooks /src/notebooks
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src
USER 65532
ENTRYPOINT ["opskit"]
