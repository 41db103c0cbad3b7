# From the repository's root: docker build -f deploy/Dockerfile -t stream-ecos:0.1.0 .
FROM python:3.11-slim-bookworm AS build
ENV NUMBA_CACHE_DIR=/var/cache/stream-ecos
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY stream_ecos stream_ecos
COPY simulators simulators
COPY deploy/warm_cache.py ./
RUN python -m venv /opt/stream-ecos
RUN /opt/stream-ecos/bin/pip install --no-cache-dir --constraint constraints.txt ".[msk,registry,s3]"
# -I keeps the sources here off the import path: the cache must be the installed package's.
RUN /opt/stream-ecos/bin/python -I warm_cache.py

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --create-home --home-dir /var/lib/stream-ecos stream-ecos
COPY --from=build /opt/stream-ecos /opt/stream-ecos
# numba reads only a cache that it may also write to.
COPY --from=build --chown=10001:10001 /var/cache/stream-ecos /var/cache/stream-ecos
ENV PATH=/opt/stream-ecos/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/stream-ecos \
    STREAM_ECOS_CHECKPOINT__STATE=/var/lib/stream-ecos/state \
    STREAM_ECOS_HTTP__LISTEN=0.0.0.0:9464
USER 10001:10001
WORKDIR /var/lib/stream-ecos
VOLUME /var/lib/stream-ecos
EXPOSE 9464
ENTRYPOINT ["stream-ecos"]
CMD ["run"]
