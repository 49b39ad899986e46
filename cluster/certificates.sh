#!/usr/bin/env bash
# Make a certificate authority for one cluster, and a key and certificate for each role.
set -euo pipefail

(($# == 1 || $# == 2)) || { echo "usage: certificates.sh NEW_DIR [DAYS (default: 365)]" >&2; exit 2; }
days=${2:-365}
umask 077
mkdir -- "$1"
cd -- "$1"

certify() {
    local name=$1
    shift
    local said
    said=$(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days "$days" \
        -subj "/CN=spkdask $name" -keyout "$name.key" -out "$name.pem" "$@" 2>&1) ||
        { echo "$said" >&2; exit 1; }
}

certify ca -addext keyUsage=critical,keyCertSign
for role in scheduler worker client; do
    certify "$role" -CA ca.pem -CAkey ca.key -addext basicConstraints=critical,CA:FALSE
done
rm ca.key # nothing else can now be signed
