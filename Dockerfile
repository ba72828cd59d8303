# Targets: `api` (no torch), `worker-cpu` and `worker-cuda`.

FROM python:3.11-slim-bookworm AS libraries
ENV PATH=/opt/flare/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/src/constraints.txt
WORKDIR /src
COPY pyproject.toml constraints.txt ./
COPY scripts/requirements.py scripts/
RUN python -m venv /opt/flare \
    && python scripts/requirements.py > requirements.txt \
    && pip install --no-cache-dir --requirement requirements.txt

FROM libraries AS wheel
COPY . .
RUN pip wheel --no-deps --wheel-dir /wheel .

FROM python:3.11-slim-bookworm AS base
ENV PATH=/opt/flare/bin:$PATH \
    FLARE_DATA=/data \
    FLARE_STATE=/state \
    FLARE_ENCRYPTION_KEY_FILE=/keys/encryption.key \
    MPLCONFIGDIR=/tmp/matplotlib
# A new volume takes its owner and mode from these folders.
RUN useradd --uid 10001 --create-home flare \
    && install --directory --owner flare --mode 700 /data /state /keys /backups
COPY --from=libraries /opt/flare /opt/flare
ENTRYPOINT ["flare"]

FROM base AS worker-cuda
# torch's usual wheel brings CUDA's libraries. The host supplies only the driver.
RUN pip install --no-cache-dir torch==2.13.0
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install --no-cache-dir --no-deps /wheel/*.whl
USER 10001
CMD ["worker", "--queue", "gpu"]

FROM base AS worker-cpu
# Give the address of PyTorch's index of CPU wheels, or CUDA's libraries are installed here too.
ARG TORCH_INDEX_URL=""
RUN PIP_INDEX_URL="$TORCH_INDEX_URL" pip install --no-cache-dir torch==2.13.0
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install --no-cache-dir --no-deps /wheel/*.whl
USER 10001
CMD ["worker"]

FROM base AS api
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install --no-cache-dir --no-deps /wheel/*.whl
USER 10001
EXPOSE 8000
CMD ["serve", "--host", "0.0.0.0"]
