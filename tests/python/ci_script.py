"""Prints the shell script of an example for GitHub or GitLab, as that service would run it."""

import shlex
import sys
from pathlib import Path

from ruamel.yaml import YAML

document = YAML().load(Path(sys.argv[1]))
given = dict(word.split("=", 1) for word in sys.argv[2:])
print("set -eo pipefail")
if "runs" in document:
    (step,) = document["runs"]["steps"]
    for variable, expression in step["env"].items():
        name = expression.removeprefix("${{ inputs.").removesuffix(" }}")
        value = given.get(name) or document["inputs"][name]["default"]
        print(f"{variable}={shlex.quote(value)}")
    print(step["run"])
else:
    print(f"COMMAND={shlex.quote(given['command'])}", *document["performance"]["script"], sep="\n")
