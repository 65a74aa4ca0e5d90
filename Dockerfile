FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path cli --root /usr/local

FROM debian:bookworm-slim
# 999 is the id that owns the files of existing volumes.
RUN groupadd --system --gid 999 hookwright \
    && useradd --system --uid 999 --gid 999 --create-home --home-dir /data hookwright
COPY --from=build /usr/local/bin/hookwright /usr/local/bin/
# For sslrootcert=system in a Postgres URL.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# Kubernetes' runAsNonRoot accepts only a numeric user.
USER 999:999
WORKDIR /data
VOLUME /data
ENV HOOKWRIGHT_LISTEN=0.0.0.0:8080
# With this set, `serve` never generates a master key in the volume. HOOKWRIGHT_MASTER_KEY takes precedence.
ENV HOOKWRIGHT_MASTER_KEY_FILE=/run/secrets/hookwright_master_key
EXPOSE 8080
ENTRYPOINT ["hookwright"]
CMD ["serve"]
