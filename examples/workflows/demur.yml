# Copy to .github/workflows/, and put demur's repository and a commit in place of OWNER/demur@COMMIT.
name: demur

on:
  pull_request:
    types: [opened, edited, synchronize, reopened]
  pull_request_review:
    types: [submitted, dismissed]

permissions:
  contents: read

concurrency:
  group: demur-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false

      - name: Install Checkov
        run: pipx install checkov==3.4.5

      - name: Scan both sides
        env:
          BASE_REF: ${{ github.event.pull_request.base.ref }}
          HEAD_SHA: ${{ github.event.pull_request.head.sha }}
          CKV_SKIP_PACKAGE_UPDATE_CHECK: "true"
        run: |
          scan() {
            git worktree add --quiet --detach "$RUNNER_TEMP/$1" "$2"
            (
              cd "$RUNNER_TEMP/$1"
              # Checkov would obey a settings file in the change, which can turn checks off or load Python.
              find . \( -type l -o -name .checkov.yaml -o -name .checkov.yml \) -delete
              checkov --directory . --soft-fail --skip-download \
                --output sarif --output-file-path "$RUNNER_TEMP/scan-$1" > /dev/null
            )
          }
          merge_base=$(git merge-base "refs/remotes/origin/$BASE_REF" "$HEAD_SHA")
          scan before "$merge_base"
          scan after "$HEAD_SHA"

      # It runs after a failed scan too, so that the comment says so.
      - if: ${{ !cancelled() }}
        uses: OWNER/demur@COMMIT
        with:
          scan-before: ${{ runner.temp }}/scan-before/results_sarif.sarif
          scan-after: ${{ runner.temp }}/scan-after/results_sarif.sarif
          signing-key: ${{ secrets.DEMUR_SIGNING_KEY }}
          # fail-on: review
