name: isomod
description: Review JAX and CUDA code, and deliver fixes that were verified by running it.

inputs:
  command:
    description: >-
      `check` annotates. `fix` runs the project's code and uploads a patch; give its job no write
      token. In a later job, `push` adds that patch to the pull request's branch, or
      `pull-request` proposes it.
    default: check
  paths:
    description: For `check` and `fix`, the files or folders, one a line.
    default: .
  settings:
    description: For `check` and `fix`, keys of isomod.toml that take the place of the project's.
    default: ""
  branch:
    description: For `pull-request`, the branch that holds the fixes.
    default: isomod-fixes
  token:
    description: For `push` and `pull-request`. The other commands never see it.
    default: ${{ github.token }}

# Inputs reach the shell as variables only. With -I, Python imports nothing from the checkout.
# On a self-hosted runner, that Python finds its libpython only through LD_LIBRARY_PATH.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install isomod in an environment of its own
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${PYTHON%/bin/*}/lib"
        [ ! -e "$RUNNER_TEMP/isomod/bin/isomod" ] || exit 0
        "$PYTHON" -I -m venv "$RUNNER_TEMP/isomod"
        "$RUNNER_TEMP/isomod/bin/python" -I -m pip install --quiet \
          --constraint "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"

    - name: Review
      if: inputs.command != 'push' && inputs.command != 'pull-request'
      shell: bash
      env:
        ISOMOD_COMMAND: ${{ inputs.command }}
        ISOMOD_PATHS: ${{ inputs.paths }}
        ISOMOD_SETTINGS: ${{ inputs.settings }}
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${PYTHON%/bin/*}/lib"
        exec "$RUNNER_TEMP/isomod/bin/python" -I -m isomod.bot "$ISOMOD_COMMAND"
    - if: inputs.command == 'fix'
      uses: actions/upload-artifact@v6
      with:
        name: isomod-fixes
        path: ${{ runner.temp }}/isomod-fixes
        overwrite: true

    - if: inputs.command == 'push' || inputs.command == 'pull-request'
      uses: actions/download-artifact@v7
      with:
        name: isomod-fixes
        path: ${{ runner.temp }}/isomod-fixes
    - name: Publish
      if: inputs.command == 'push' || inputs.command == 'pull-request'
      shell: bash
      env:
        ISOMOD_COMMAND: ${{ inputs.command }}
        ISOMOD_BRANCH: ${{ inputs.branch }}
        ISOMOD_TOKEN: ${{ inputs.token }}
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${PYTHON%/bin/*}/lib"
        exec "$RUNNER_TEMP/isomod/bin/python" -I -m isomod.bot "$ISOMOD_COMMAND"
