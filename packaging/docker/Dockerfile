# The shared proxy. See docs/shared-proxy.md. From the repository's root:
#   docker build -f packaging/docker/Dockerfile -t egressbox .
# The image logs to standard output, and serves /metrics and /healthz on port 7391 of all its addresses.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
# The version is the commit's, unless you give --build-arg VERSION=...
ARG VERSION
RUN VERSION=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo devel)} \
    && CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -buildvcs=false -ldflags "-s -w -X main.version=$VERSION" -o /egressbox ./cmd/egressbox \
    && mkdir /state

FROM scratch
# For a webhook, an upstream proxy over HTTPS, and intercepted hosts.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /egressbox /usr/bin/egressbox
COPY --from=build --chown=65532:65532 /state /state
USER 65532:65532
ENV XDG_STATE_HOME=/state
EXPOSE 3128 7391
ENTRYPOINT ["/usr/bin/egressbox"]
CMD ["serve", "--config=/etc/egressbox-proxy/sandbox.json", "--proxy-listen=:3128", "--listen=:7391", "--log-stdout"]
