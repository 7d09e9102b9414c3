FROM python:3.12-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/warptune \
    && /opt/warptune/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.12-slim
# The emulator, which checks estimated results, needs a C++ compiler.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home warptune \
    && install --directory --owner warptune /var/lib/warptune
COPY --from=build /opt/warptune /opt/warptune
# A published port cannot reach the container's loopback. On this address the server insists on a token.
ENV PATH=/opt/warptune/bin:$PATH \
    WARPTUNE_HOST=0.0.0.0 \
    WARPTUNE_HOME=/var/lib/warptune \
    WARPTUNE_LOCK_DIR=/var/lib/warptune/locks
USER warptune
WORKDIR /var/lib/warptune
EXPOSE 8750
ENTRYPOINT ["warptune"]
CMD ["serve"]
