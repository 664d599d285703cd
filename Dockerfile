FROM python:3.12-slim

COPY requirements/run.txt /tmp/run.txt
RUN pip install --no-cache-dir -r /tmp/run.txt
COPY . /tmp/source
RUN pip install --no-cache-dir --no-deps /tmp/source && useradd --system rulith && install -d -o rulith -m 700 /data

USER rulith
ENV RULITH_DATA_DIR=/data RULITH_LOG_FORMAT=json
EXPOSE 5601
CMD ["rulith", "web"]
