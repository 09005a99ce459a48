# The image holds a static binary and a CA bundle, and nothing else.
#
# From source, at the root of the repository:
#   docker build -f deploy/Dockerfile -t linode-ccm .
#
# From a directory that holds `linode-ccm` (statically linked) and `ca-certificates.crt`. This pulls no image:
#   docker build -f deploy/Dockerfile --target prebuilt -t linode-ccm DIRECTORY

FROM scratch AS base
LABEL org.opencontainers.image.title="linode-ccm" \
      org.opencontainers.image.description="A Kubernetes cloud controller manager for Linode" \
      org.opencontainers.image.licenses="Apache-2.0"
# Numeric, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/linode-ccm"]

# Stands before `build` because Docker's classic builder runs every stage that precedes its target.
FROM base AS prebuilt
COPY ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY linode-ccm /linode-ccm

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
# Naming the target keeps +crt-static away from procedural macros, which cannot be linked statically.
RUN target="$(rustc --print host-tuple)" \
    && RUSTFLAGS="-C target-feature=+crt-static" \
       cargo build --locked --release --no-default-features --bin linode-ccm --target "$target" \
    && cp "target/$target/release/linode-ccm" /linode-ccm

FROM base
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /linode-ccm /linode-ccm
