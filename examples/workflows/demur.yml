# Copy to .github/workflows/, and put demur's repository and a commit in place of OWNER/demur@COMMIT.
name: demur

on:
  pull_request:
    types: [opened, edited, synchronize, reopened]
  pull_request_review:
    types: [submitted, dismissed]
  merge_group:

permissions:
  contents: read

concurrency:
  group: demur-${{ github.event.pull_request.number || github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
      pull-requests: write
      statuses: write
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false

      - name: Install Checkov
        run: pipx install checkov==3.4.5

      - uses: OWNER/demur@COMMIT
        with:
          # To block held changes, require this status in branch protection.
          status: demur
          signing-key: ${{ secrets.DEMUR_SIGNING_KEY }}
