# The images of the hub and the agent: `make images`, or from the top of the repository
#
#   docker build -f deploy/Dockerfile --target hub .
#
# With `--build-context programs=DIR`, the four programs are taken from there and nothing is compiled.
ARG RUST=docker.io/library/rust:1.95-bookworm
ARG BASE=docker.io/library/debian:bookworm-slim

FROM ${RUST} AS build
WORKDIR /src
COPY scripts/install-tools scripts/
RUN scripts/install-tools /tools --image
COPY . .
RUN make build && mkdir /out && cp target/release/fairlead-hub target/release/fairlead-agent /tools/bin/helm \
    /tools/bin/kustomize /out

FROM scratch AS programs
COPY --from=build /out /

FROM ${BASE} AS agent
COPY --from=programs /fairlead-agent /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/fairlead-agent"]

FROM ${BASE} AS hub
# ssh refuses to run as a user that has no name, and tini reaps what a git that was cut short leaves behind.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* && useradd --uid 65532 --no-create-home fairlead
COPY --from=programs /fairlead-hub /helm /kustomize /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["/usr/bin/tini", "--", "/usr/local/bin/fairlead-hub"]
