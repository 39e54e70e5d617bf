# docker build -t IMAGE .
# make image makes the same without Docker.
# PLUGINS names packages of this repository to build into /plugins, such as "plugins/resource-graph examples/website".
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH VERSION=dev PLUGINS=""
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/stagehost ./host/cmd/stagehost
RUN mkdir -p /out/plugins /cache && for plugin in $PLUGINS; do \
        GOOS=wasip1 GOARCH=wasm go build -trimpath -buildmode=c-shared -o "/out/plugins/${plugin##*/}.wasm" "./$plugin" || exit 1; \
    done
RUN for plugin in plugins/*; do \
        GOOS=wasip1 GOARCH=wasm go build -trimpath -buildmode=c-shared -o "/out/bundled/${plugin##*/}.wasm" "./$plugin" || exit 1; \
    done

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /
COPY --from=build --chown=65532:65532 /cache /var/cache/stagehost
USER 65532:65532
ENTRYPOINT ["/stagehost"]
CMD ["run", "--plugins=/plugins", "--cache-dir=/var/cache/stagehost"]
