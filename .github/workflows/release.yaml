# For a tag such as v0.1.0: pushes both images and both charts to this repository's registry, and attaches the programs.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
  packages: write
jobs:
  release:
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the version
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: make audit dist
      - name: Push the images and the charts
        env:
          TOKEN: ${{ github.token }}
        run: |
          registry=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}
          version=${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          make images REGISTRY="$registry"
          for name in fairlead-hub fairlead-agent; do
            docker push "$registry/$name:$version"
            .tools/bin/helm package "deploy/charts/$name" --destination target/charts
            .tools/bin/helm push "target/charts/$name-$version.tgz" "oci://$registry/charts"
          done
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md target/dist/*.tar.gz
