# One image for every node. From the repository's root:
#   docker build --file deploy/Dockerfile --tag streamfuse:2.0.0 .
FROM python:3.11.15-slim-bookworm@sha256:b18992999dbe963a45a8a4da40ac2b1975be1a776d939d098c647482bcad5cba

# tini reaps: under an unreaped Ray node, actors outlive it. KubeRay's probes call wget.
# The stars allow for Debian's rebuilds of one version, which differ between architectures.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends "tini=0.19.0-1*" wget=1.21.3-1+deb12u1 "libpsl5=0.21.2-1*" \
    && rm -rf /var/lib/apt/lists/*

# KubeRay's probes also need the health endpoints of ray[default]. Unlike the flag, the variable also pins
# what builds the wheel. The last command names any package that came without a pin, and fails.
RUN --mount=type=bind,target=/source \
    PIP_CONSTRAINT="/source/constraints.txt /source/deploy/constraints.txt" \
    pip install --no-cache-dir "/source[kafka,nats,postgres]" "ray[default]" \
    && ! pip freeze --exclude streamfuse | grep -vixF -f /source/constraints.txt -f /source/deploy/constraints.txt
COPY --chmod=755 deploy/serve-on-ray deploy/compile-kernels /usr/local/bin/

RUN useradd --uid 1000 --create-home streamfuse && install -d -m 700 -o streamfuse /data
USER 1000
WORKDIR /home/streamfuse

# Without these, a Ray head asks cloud metadata addresses where it is, and reports its usage.
RUN echo '{}' > ray_bootstrap_config.yaml
ENV HOME=/home/streamfuse RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled

# numba does not even read a cache that it cannot write to.
ENV NUMBA_CACHE_DIR=/home/streamfuse/kernels
RUN compile-kernels

# Keep working memory between batches, instead of faulting it in for each.
ENV MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=268435456

EXPOSE 8000 8815
ENTRYPOINT ["tini", "--"]
CMD ["streamfuse", "--help"]
