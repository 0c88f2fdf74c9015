# One image for every node. From the repository's root:
#   docker build --file deploy/Dockerfile --tag streamfuse:1.0.0 .
FROM python:3.11-slim

# tini reaps: under an unreaped Ray node, actors outlive it. KubeRay's probes call wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini wget \
    && rm -rf /var/lib/apt/lists/*

# KubeRay's probes also need the health endpoints of ray[default].
RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source[kafka,nats]" "ray[default]"
COPY --chmod=755 deploy/serve-on-ray /usr/local/bin/

RUN useradd --uid 1000 --create-home streamfuse && install -d -m 700 -o streamfuse /data
USER 1000
WORKDIR /home/streamfuse

# Without these, a Ray head asks cloud metadata addresses where it is, and reports its usage.
RUN echo '{}' > ray_bootstrap_config.yaml
ENV HOME=/home/streamfuse RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled

# Keep working memory between batches, instead of faulting it in for each.
ENV MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=268435456

EXPOSE 8000 8815
ENTRYPOINT ["tini", "--"]
CMD ["streamfuse", "--help"]
