#!/usr/bin/env bash
# Run a command beside an S3 server (moto) on loopback, which has an empty bucket, s3://spkdask.
source "$(dirname "$0")/rig.bash"
"$PYTHON" -c 'import importlib.util as i, sys; sys.exit(not all(map(i.find_spec, sys.argv[1:])))' \
    moto flask s3fs || "$PYTHON" -m pip install --quiet 'moto[server]' s3fs >&2
make_scratch

# Nothing of the user's own AWS set-up is used, and nothing asks a metadata service for it.
unset "${!AWS_@}"
export AWS_ACCESS_KEY_ID=rig AWS_SECRET_ACCESS_KEY=rig AWS_DEFAULT_REGION=eu-west-1
export AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null
export AWS_EC2_METADATA_DISABLED=true NO_PROXY=127.0.0.1 no_proxy=127.0.0.1

start moto "$PYTHON" -m moto.server --host 127.0.0.1 --port 0
endpoint() { grep -o -m 1 'http://127.0.0.1:[0-9]*' "$RIG_SCRATCH/moto.log"; }
wait_until endpoint
AWS_ENDPOINT_URL=$(endpoint)
export AWS_ENDPOINT_URL
"$PYTHON" -c 'import s3fs; s3fs.S3FileSystem().mkdir("spkdask", region_name="eu-west-1")'

"$@"
