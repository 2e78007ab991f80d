# An image that holds only the static executable, the certificate authorities and /tmp.
# The context is the folder that has the executable:
#
#   make && docker build -f deploy/Dockerfile -t registry.example/sidelight:1 build
#   make arm64 && docker build -f deploy/Dockerfile --platform linux/arm64 \
#       -t registry.example/sidelight:1-arm64 build/arm64

# Any image with a shell and /etc/ssl/certs/ca-certificates.crt. Only that file is taken.
ARG CERTIFICATES=docker.io/library/alpine:3

FROM --platform=$BUILDPLATFORM $CERTIFICATES AS layout
# COPY keeps the modes of what is in a folder, but not of the folder itself.
RUN mkdir -p /image/etc/ssl/certs /image/tmp \
    && chmod 1777 /image/tmp \
    && cp /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/

FROM scratch
COPY --from=layout /image/ /
COPY --chmod=755 sidelight /usr/bin/sidelight
ENV PATH=/usr/bin
# A number, or the kubelet could not tell that it is not root.
USER 65532:65532
WORKDIR /tmp
ENTRYPOINT ["sidelight"]
CMD ["--help"]
