# From the repository's root. The first image is for trainers, on the CPU or on GPUs; the second,
# without PyTorch, is for graph servers.
#   scripts/wheel dist
#   docker build -f deploy/docker/Dockerfile -t mqgnn .
#   docker build -f deploy/docker/Dockerfile -t mqgnn:server --build-arg EXTRAS=parquet .
ARG BASE=debian:12-slim
FROM ${BASE}
ARG EXTRAS=torch,mpi,parquet

# An MPIJob starts its ranks over ssh. It brings its own keys, so the image keeps none.
RUN apt-get update \
    && apt-get install -y --no-install-recommends openssh-client openssh-server python3-venv \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* \
    && mkdir -p /run/sshd \
    && useradd --uid 10001 --create-home mqgnn
RUN --mount=type=bind,source=dist,target=/dist \
    python3 -m venv /opt/mqgnn \
    && /opt/mqgnn/bin/pip install --no-cache-dir --no-index --no-deps --find-links /dist --only-binary :all: mqgnn \
    && /opt/mqgnn/bin/pip install --no-cache-dir "mqgnn[${EXTRAS}]"
ENV PATH=/opt/mqgnn/bin:$PATH \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001
WORKDIR /home/mqgnn
ENTRYPOINT ["mqgnn"]
CMD ["--help"]
