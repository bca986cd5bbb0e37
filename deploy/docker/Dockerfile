# From the repository's root:
#   docker build -f deploy/docker/Dockerfile -t mqgnn .
#   docker build -f deploy/docker/Dockerfile -t mqgnn:cuda --build-arg DEVICE=cuda .
# The CUDA libraries come with the toolchain, so both images have the same base.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
ARG DEVICE=cpu
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl
COPY . /source
RUN /source/scripts/install "--${DEVICE}" /opt/mqgnn

FROM ${BASE}
# An MPIJob starts its ranks over ssh. It brings its own keys, so the image keeps none.
RUN apt-get update \
    && apt-get install -y --no-install-recommends openssh-client openssh-server \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* \
    && mkdir -p /run/sshd \
    && useradd --uid 10001 --create-home mqgnn
COPY --from=build /opt/mqgnn /opt/mqgnn
ENV PATH=/opt/mqgnn/bin:$PATH \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001
WORKDIR /home/mqgnn
ENTRYPOINT ["mqgnn"]
CMD ["--help"]
