# Fails a pull request whose manifests would block a drain. See docs/guides/pull-requests.md.
name: remuda check

on:
  pull_request:
    paths: [manifests/**]

permissions:
  actions: read
  contents: read
  id-token: write
  security-events: write

env:
  ARCHIVE: https://example.com/remuda-0.1.0-x86_64-unknown-linux-gnu.tar.gz
  ARCHIVE_SHA256: the-archives-checksum
  CLUSTER: my-cluster
  REGION: eu-west-1
  ROLE: arn:aws:iam::111122223333:role/remuda-check

jobs:
  check:
    # A fork's pull request gets no credentials.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ env.ROLE }}
          aws-region: ${{ env.REGION }}
      - name: Install remuda
        run: |
          cd "$RUNNER_TEMP"
          curl -fsSL -o remuda.tar.gz "$ARCHIVE"
          echo "$ARCHIVE_SHA256  remuda.tar.gz" | sha256sum --check
          tar -xzf remuda.tar.gz --strip-components 1
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
          aws eks update-kubeconfig --name "$CLUSTER"
      # For a chart, first run: helm template NAME CHART --output-dir manifests
      - name: Check
        run: |
          remuda snapshot > "$RUNNER_TEMP/cluster.json"
          check() { remuda check -f manifests --snapshot "$RUNNER_TEMP/cluster.json" "$@"; }
          # Exit code 3 means blocked, and its report is the one most worth reading.
          check -o sarif > remuda.sarif || [ $? = 3 ]
          check -o markdown >> "$GITHUB_STEP_SUMMARY"
      - uses: github/codeql-action/upload-sarif@v3
        if: ${{ !cancelled() && hashFiles('remuda.sarif') != '' }}
        with:
          sarif_file: remuda.sarif
