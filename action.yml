name: demur
description: Hold risky pull requests, whatever their authors say about them.

inputs:
  settings:
    description: A folder of the base branch that holds demur.toml, policy.cedar or both. By default .github/demur, if it exists.
    default: ""
  fail-on:
    description: Fail the job on `review` or `deny`. By default a held change only gets a comment.
    default: ""
  status:
    description: The name of a commit status to set, which an approval turns green. Needs `statuses` to be `write`.
    default: ""
  scan-before:
    description: SARIF files for the merge base, one a line. An installed Checkov needs none.
    default: ""
  scan-after:
    description: SARIF files for the head commit, one a line.
    default: ""
  signing-key:
    description: A private JWK, from a secret, to sign the receipt. By default a key is made for the run.
    default: ""
  token:
    description: Reads reviews. Owners that are teams need one that can read the organisation's members.
    default: ${{ github.token }}
  comment:
    description: Set to `false` for the job summary alone.
    default: "true"
  artifact-name:
    description: The name of the artefact that keeps the result.
    default: demur

outputs:
  outcome:
    description: "`permit`, `review`, `deny`, or `error` if the change could not be assessed."
    value: ${{ steps.gate.outputs.outcome }}
  results:
    description: The folder that holds demur.sarif, summary.md, assessment.json, receipt.jws and signer.jwk.
    value: ${{ steps.gate.outputs.results }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false

    # With -I, Python imports nothing from the working folder, which holds the pull request's files.
    - name: Install demur
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/demur-venv"
        "$RUNNER_TEMP/demur-venv/bin/python" -I -m pip install --quiet \
          --constraint "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"

    - id: gate
      name: Assess the pull request
      shell: bash
      env:
        INPUT_SETTINGS: ${{ inputs.settings }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_STATUS: ${{ inputs.status }}
        INPUT_SCAN_BEFORE: ${{ inputs.scan-before }}
        INPUT_SCAN_AFTER: ${{ inputs.scan-after }}
        INPUT_SIGNING_KEY: ${{ inputs.signing-key }}
        INPUT_COMMENT: ${{ inputs.comment }}
        GITHUB_TOKEN: ${{ inputs.token }}
        COMMENT_TOKEN: ${{ github.token }}
      run: |
        "$RUNNER_TEMP/demur-venv/bin/python" -I "$GITHUB_ACTION_PATH/action/gate.py"

    - name: Keep the signed result
      if: ${{ !cancelled() && steps.gate.outputs.results }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact-name }}
        path: ${{ steps.gate.outputs.results }}
        overwrite: true
