# Keeps one pull request open with the verified fixes for the whole project.
# Replace OWNER/isomod@COMMIT with the repository and commit of your copy of isomod.
name: isomod migration

on:
  schedule:
    - cron: 17 4 * * 1
  workflow_dispatch:

permissions: {}

concurrency:
  group: isomod-migration

jobs:
  # Runs the project's code. Give it no secret and no permission to write.
  fix:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install the project and what its tests need
        run: pip install --editable . pytest
      - uses: OWNER/isomod@COMMIT
        with:
          command: fix
          settings: python = "python3"

  # Can write. Add no step here that checks out or runs the project's code.
  propose:
    needs: fix
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: OWNER/isomod@COMMIT
        with:
          command: pull-request
