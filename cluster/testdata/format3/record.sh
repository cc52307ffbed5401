#!/bin/sh
# Makes the fixtures in this directory again, with the last commit that stored format 3.
set -eu
commit=23a5815
fixtures=$(cd "$(dirname "$0")" && pwd)
release=$(mktemp -d)
trap 'rm -rf "$release"' EXIT

git -C "$fixtures/../../.." archive "$commit" | tar -x -C "$release"
cp "$fixtures/record_test.go" "$release/internal/clustertest"
cd "$release"
CGO_ENABLED=0 go build -trimpath -o pacer ./cmd/pacer
PACER=$release/pacer FIXTURES=$fixtures CGO_ENABLED=0 go test -trimpath -run TestRecord -v ./internal/clustertest
