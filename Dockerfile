# The image of "make image", for those who build with Docker or Podman:
#   docker buildx build --platform linux/amd64,linux/arm64 --build-arg VERSION=v1 --tag REGISTRY/swab:v1 --push .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH \
    go build -trimpath -ldflags="-s -w -X github.com/swab-gc/swab/internal/version.release=$VERSION" -o /swab ./cmd/swab

FROM scratch
COPY --from=build /swab /swab
ENTRYPOINT ["/swab"]
