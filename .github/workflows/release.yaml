# A tag such as v1.2.3 publishes, under the repository's owner, the image linode-ccm:1.2.3 for amd64 and arm64,
# and the chart charts/ccm-linode with that image as its default.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read
  packages: write

defaults:
  run:
    shell: bash

jobs:
  names:
    runs-on: ubuntu-24.04
    outputs:
      registry: ${{ steps.names.outputs.registry }}
      version: ${{ steps.names.outputs.version }}
    steps:
      - uses: actions/checkout@v5
      - id: names
        name: Check that the tag is the version of the chart and of the crate
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "appVersion: $version" deploy/chart/Chart.yaml
          grep -Fx "version = \"$version\"" Cargo.toml
          echo "version=$version" >>"$GITHUB_OUTPUT"
          echo "registry=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_OUTPUT"

  image:
    needs: names
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      IMAGE: ${{ needs.names.outputs.registry }}/linode-ccm:${{ needs.names.outputs.version }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
      - name: Build, and see that it starts
        run: |
          docker build -f deploy/Dockerfile -t "$IMAGE" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          docker run --rm "$IMAGE" --version
      - name: Push
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker push "$IMAGE"

  publish:
    needs: [names, image]
    runs-on: ubuntu-24.04
    env:
      REGISTRY: ${{ needs.names.outputs.registry }}
      VERSION: ${{ needs.names.outputs.version }}
      TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
      - uses: azure/setup-helm@v4
      - name: Join the two images under one tag
        run: |
          image=$REGISTRY/linode-ccm:$VERSION
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Push the chart
        run: |
          sed -i "s|^  repository: linode-ccm$|  repository: $REGISTRY/linode-ccm|" deploy/chart/values.yaml
          helm package deploy/chart --version "$VERSION"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm push "ccm-linode-$VERSION.tgz" "oci://$REGISTRY/charts"
