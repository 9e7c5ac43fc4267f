# Run this on a commit that `cargo xtask release` has prepared. Without `publish`, it is a rehearsal.
name: Release

on:
  workflow_dispatch:
    inputs:
      publish:
        description: Publish to crates.io and create the GitHub release
        type: boolean
        default: false

permissions:
  contents: read

concurrency: release

jobs:
  archive:
    strategy:
      matrix:
        # The oldest runners, since a binary needs the glibc that it was built with, or a newer one.
        os: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup default 1.95
      - run: cargo xtask dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: target/dist/*
          if-no-files-found: error

  package:
    if: ${{ !inputs.publish }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: rustup default 1.95
      - run: cargo xtask release

  publish:
    if: ${{ inputs.publish }}
    needs: archive
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/download-artifact@v4
        with:
          path: target/dist
          merge-multiple: true
      - run: rustup default 1.95
      - run: cargo xtask release --publish
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}
      - name: Push the tags of whatever was published
        if: ${{ always() }}
        run: git push --tags
      - name: Create the GitHub release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          tag=$(git tag --points-at HEAD --list 'depute-v*')
          gh release create "$tag" target/dist/* --verify-tag --notes 'See CHANGELOG.md.'
