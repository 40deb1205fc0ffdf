# From the repository's root: docker build -f recipes/kubernetes/Dockerfile -t perfkit .
FROM rust:1.95-bookworm AS build
COPY . /src
RUN cargo install --locked --path /src/cli --root /usr/local

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /usr/local/bin/perfkit /usr/local/bin/
USER 65534:65534
ENTRYPOINT ["perfkit"]
