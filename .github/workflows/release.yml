# Pushing a tag such as v1.2.3 publishes the archives, the image and the signed plugins.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write # the release
  packages: write # the image and the plugins
  id-token: write # keyless signatures

jobs:
  release:
    runs-on: ubuntu-24.04
    env:
      VERSION: ${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # a test upgrades from the first release
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache: false
      - uses: sigstore/cosign-installer@v4.0.0

      - name: Test
        run: make test

      - name: Build
        run: make host dist image

      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: |
          echo "REPOSITORY=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_ENV"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"

      - name: Push and sign the image
        run: |
          skopeo copy --all --digestfile image-digest oci-archive:dist/stagehost-image.tar "docker://$REPOSITORY:$VERSION"
          cosign sign --yes "$REPOSITORY@$(cat image-digest)"

      - name: Push and sign the plugins
        run: |
          tar -xzf "dist/stagehost-$VERSION-linux-amd64.tar.gz" -C "$RUNNER_TEMP" --strip-components 1
          for module in "$RUNNER_TEMP"/plugins/*.wasm; do
            pinned=$(bin/stagehost push "$module" "$REPOSITORY/plugins/$(basename "$module" .wasm):$VERSION")
            cosign sign --yes "$pinned"
          done

      - name: Publish the archives
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          cosign sign-blob --yes --bundle dist/checksums.txt.sigstore.json dist/checksums.txt
          gh release create "$VERSION" --verify-tag --generate-notes dist/*.tar.gz dist/checksums.txt*
