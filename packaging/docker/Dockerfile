# The shared proxy. Untried: a test runs CMD's arguments, but the image has not been built.
# From the repository's root:
#   docker build -f packaging/docker/Dockerfile -t egressbox .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
ARG VERSION=unknown
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /egressbox ./cmd/egressbox \
    && mkdir /state

FROM scratch
# For a webhook or an upstream proxy over HTTPS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /egressbox /usr/bin/egressbox
COPY --from=build --chown=65532:65532 /state /state
USER 65532:65532
ENV XDG_STATE_HOME=/state
EXPOSE 3128
ENTRYPOINT ["/usr/bin/egressbox"]
CMD ["serve", "--config=/etc/egressbox-proxy/sandbox.json", "--proxy-listen=:3128"]
