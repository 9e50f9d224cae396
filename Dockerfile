# Building the AWS SDK needs about 6 GB of memory.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --locked -p remuda && cp target/release/remuda /remuda

# It has glibc and the public certificate authorities, and no shell.
FROM gcr.io/distroless/cc-debian12
COPY --from=build /remuda /usr/local/bin/remuda
USER 65534:65534
ENTRYPOINT ["/usr/local/bin/remuda"]
CMD ["serve"]
