"""Stands in for `gh pr`, with the pull requests in a JSON file beside the bare repository."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("group", choices=["pr"])
parser.add_argument("verb", choices=["list", "create", "edit", "close"])
parser.add_argument("number", type=int, nargs="?")
for option in ("head", "base", "title", "body-file", "state", "limit", "json", "repo"):
    parser.add_argument(f"--{option}")
given = parser.parse_args()
repository = Path(os.environ["GITHUB_SERVER_URL"].removeprefix("file://") + given.repo)
file = repository / "pulls.json"
pulls = json.loads(file.read_text())

for pull in pulls:
    if pull["state"] == "OPEN" and not pull["isCrossRepository"]:
        command = ["git", "-C", repository, "rev-parse", pull["headRefName"]]
        pull["headRefOid"] = subprocess.check_output(command, text=True).strip()
on_branch = [pull for pull in pulls if pull["headRefName"] == given.head]
body = sys.stdin.read() if given.body_file == "-" else ""

if given.verb == "list":
    wanted = [pull for pull in on_branch if given.state == "all" or pull["state"] == "OPEN"]
    print(json.dumps([{key: pull[key] for key in given.json.split(",")} for pull in wanted]))
elif "pull-requests" not in os.environ["GH_TOKEN"] or len(body) > 65_536:
    sys.exit("HTTP 403")
elif given.verb == "create":
    command = ["git", "-C", repository, "rev-parse", given.head]
    pulls.append(
        {
            "number": len(pulls) + 1,
            "state": "OPEN",
            "body": body,
            "headRefName": given.head,
            "headRefOid": subprocess.check_output(command, text=True).strip(),
            "baseRefName": given.base,
            "isCrossRepository": False,
        }
    )
    print(f"https://example.com/pull/{len(pulls)}")
else:
    pulls[given.number - 1] |= {"body": body} if given.verb == "edit" else {"state": "CLOSED"}
file.write_text(json.dumps(pulls))
