# A Ray head, workers and an S3 server on one machine. docs/clusters.md shows how to use them.
name: simest

x-node: &node
  build: {context: .., dockerfile: docker/Dockerfile}
  init: true
  shm_size: 1gb
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a secret, such as the output of openssl rand -hex 32}
    AWS_ACCESS_KEY_ID: simest
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set it to a secret, such as the output of openssl rand -hex 32}
    AWS_ENDPOINT_URL: http://s3:8333
    AWS_REGION: us-east-1
    AWS_EC2_METADATA_DISABLED: "true"

services:
  head:
    <<: *node
    command: ray start --head --port=6379 --num-cpus=0 --dashboard-host=0.0.0.0 --disable-usage-stats --block
    ports: ["127.0.0.1:8265:8265"]
    depends_on:
      bucket: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, ray, health-check, --address=localhost:6379]
      interval: 5s
      retries: 20

  worker:
    <<: *node
    command: ray start --address=head:6379 --num-cpus=${WORKER_CPUS:-2} --block
    restart: on-failure
    deploy: {replicas: 2}
    depends_on:
      head: {condition: service_healthy}

  s3:
    image: chrislusf/seaweedfs:4.18
    # Only the S3 port asks for keys, so the others stay on the container's loopback.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=1024
      -volume.max=0 -s3 -s3.ip.bind=0.0.0.0 -s3.port=8333 -s3.port.iceberg=0 -s3.config=/etc/identities.json
    configs: [{source: identities, target: /etc/identities.json}]
    volumes: ["results:/data"]
    ports: ["127.0.0.1:8333:8333"]

  bucket:
    <<: *node
    depends_on: [s3]
    command:
      - python
      - -c
      - |
        import os
        from pyarrow import fs
        retries = fs.AwsDefaultS3RetryStrategy(max_attempts=12)
        s3 = fs.S3FileSystem(
            endpoint_override=os.environ["AWS_ENDPOINT_URL"], allow_bucket_creation=True, retry_strategy=retries
        )
        s3.create_dir("results")

configs:
  identities:
    content: |
      {"identities": [{"name": "simest", "actions": ["Admin", "Read", "Write", "List"],
                       "credentials": [{"accessKey": "simest", "secretKey": "${S3_SECRET}"}]}]}

volumes:
  results:
