# The image of scripts/release.sh. For this machine, or for both architectures:
#
#   docker build --tag REGISTRY/earmark:TAG .
#   docker buildx build --platform linux/amd64,linux/arm64 --tag REGISTRY/earmark:TAG --push .
#
# Each architecture is compiled on itself, so the other one needs emulation or a builder of its own.
ARG BUILDER=rust:1.95-slim-trixie

FROM ${BUILDER} AS build
WORKDIR /src
COPY . .
RUN scripts/image-files.sh /files

FROM scratch
LABEL org.opencontainers.image.title="earmark" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /files/ /
ENV PATH=/usr/local/bin
# The Pod names no user. This one is a number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/earmark"]
CMD ["serve"]
