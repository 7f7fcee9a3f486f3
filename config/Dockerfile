# From the repository's root: docker build -f config/Dockerfile -t cluster-gateway:0.1.0 .
FROM python:3.11-slim
COPY . /source
RUN pip install --no-cache-dir -c /source/constraints.txt "/source[kubernetes,postgres,s3]"
USER 1000
CMD ["gateway-server"]
