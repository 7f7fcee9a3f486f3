# From the repository's root: docker build -f config/Dockerfile -t cluster-gateway:0.2.0 .
ARG BASE_IMAGE=python:3.11-slim
FROM $BASE_IMAGE
COPY . /source
RUN pip install --no-cache-dir -c /source/constraints.txt "/source[kubernetes,postgres,s3]"
USER 1000
CMD ["gateway-server"]
