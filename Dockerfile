# Builds the tool and the benchmarks, and runs benchmarks/run.sh. See docs/benchmarks.md.
FROM rust:1.95-slim AS rust

FROM nvidia/cuda:13.0.2-devel-ubuntu24.04
COPY --from=rust /usr/local/rustup /usr/local/rustup
COPY --from=rust /usr/local/cargo /usr/local/cargo
ENV RUSTUP_HOME=/usr/local/rustup CARGO_HOME=/usr/local/cargo PATH=/opt/python/bin:/usr/local/cargo/bin:$PATH

# Ubuntu drops old versions from its archive, so pinning them would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/python \
    && pip install --no-cache-dir matplotlib==3.11.2 torch==2.11.0

WORKDIR /scope-advice
COPY . .
# For another GPU the script builds the programs again when it starts.
ARG ARCH=90
RUN cargo install --locked --path . --root /usr/local \
    && rm -rf target \
    && benchmarks/run.sh build --arch "$ARCH"

ENTRYPOINT ["benchmarks/run.sh", "--tool", "/usr/local/bin/scope-advice"]
