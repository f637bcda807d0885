# NOT RUN: this image has never been built. See docs/reference/workers.md.
FROM python:3.11-slim-bookworm AS build
WORKDIR /demur
COPY . .
RUN python -m venv /opt/demur \
    && /opt/demur/bin/pip install --no-cache-dir --constraint constraints.txt ".[server,workers]"

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --create-home demur && install -d -o demur -g demur -m 700 /var/lib/demur
COPY --from=build /opt/demur /opt/demur
# The embedding model is downloaded into the volume, since the rest may be read-only.
ENV PATH=/opt/demur/bin:$PATH DEMUR_HOME=/var/lib/demur HF_HOME=/var/lib/demur/cache/huggingface
USER 10001
WORKDIR /var/lib/demur
VOLUME /var/lib/demur
EXPOSE 8787
ENTRYPOINT ["demur"]
CMD ["serve", "--host", "0.0.0.0"]
