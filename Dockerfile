FROM python:3.11-slim AS base

# Kernels compiled for the builder's own CPU would be compiled again on any other. Polars needs x86-64-v3 anyway.
FROM base AS for-amd64
ENV NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=""
FROM base AS for-arm64
ENV NUMBA_CPU_NAME=generic

FROM for-${TARGETARCH}
# LightGBM needs OpenMP.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
COPY . /source
RUN pip install --no-cache-dir --constraint /source/pins/livegraft.txt "/source[cluster]" \
    && useradd --create-home --uid 1000 livegraft \
    && install --directory --owner livegraft /data

USER livegraft
WORKDIR /home/livegraft
RUN livegraft compile

# On this address the server refuses to start without LIVEGRAFT_TOKEN.
ENV LIVEGRAFT_HOST=0.0.0.0 LIVEGRAFT_PORT=8000 LIVEGRAFT_DATA=/data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=120s \
    CMD python -c "import httpx; httpx.get('http://127.0.0.1:$LIVEGRAFT_PORT/readyz', trust_env=False).raise_for_status()"
CMD ["livegraft", "serve"]
