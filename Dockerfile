FROM python:3.11-slim-bookworm

# LightGBM needs OpenMP.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*

COPY . /opt/edrisk
# COPY keeps a clone's modes and makes root the owner, so after umask 027 nobody else could read the DAGs.
RUN chmod -R a+rX /opt/edrisk \
    && pip install --no-cache-dir --constraint /opt/edrisk/constraints.txt "/opt/edrisk[celery,postgresql]"

# A new volume takes the owner and mode of the folder that it is mounted on.
RUN useradd --uid 50000 --user-group --create-home edrisk \
    && install -d -o edrisk -g edrisk -m 2770 /srv/airflow /srv/airflow/shared /srv/workspace

USER edrisk
WORKDIR /srv/workspace
