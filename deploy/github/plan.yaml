# Comments remuda's plan on each pull request that changes the Fleet. See docs/getting-started.md.
name: remuda plan

on:
  pull_request:
    paths: [fleet.yaml]

permissions:
  contents: read
  id-token: write
  pull-requests: write

concurrency:
  group: remuda-plan-${{ github.event.pull_request.number }}
  cancel-in-progress: true

env:
  ARCHIVE: https://example.com/remuda-0.1.0-x86_64-unknown-linux-gnu.tar.gz
  ARCHIVE_SHA256: the-archives-checksum
  CLUSTER: my-cluster
  REGION: eu-west-1
  ROLE: arn:aws:iam::111122223333:role/remuda-plan

jobs:
  plan:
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
      - name: Plan and comment
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          status=0
          remuda plan -f fleet.yaml -o markdown > plan.md || status=$?
          # A blocked plan, which exits with 3, is the one most worth reading.
          if [ -s plan.md ]; then
            gh pr comment "$NUMBER" --body-file plan.md --edit-last --create-if-none
          fi
          exit "$status"
