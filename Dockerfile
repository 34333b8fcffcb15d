FROM python:3.11-slim

ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 MODEL_DIR=/data/models HF_HOME=/data/encoders
WORKDIR /app

# PyPI's torch brings several gigabytes of CUDA, so the CPU build goes in first.
COPY constraints.txt ./
RUN pip install --no-deps --constraint constraints.txt --index-url https://download.pytorch.org/whl/cpu torch
COPY pyproject.toml README.md ./
COPY model model
COPY backend backend
RUN pip install --constraint constraints.txt . \
    && useradd --create-home --uid 1000 eventsift \
    && install -d -o eventsift /data

USER eventsift
VOLUME /data
EXPOSE 9090
HEALTHCHECK --interval=30s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9090/health')"]
CMD ["eventsift", "serve", "--host", "0.0.0.0"]
