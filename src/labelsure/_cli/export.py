"""`labelsure export`."""

import json
from argparse import Namespace

from labelsure._cli.levels import promise_of, significance, with_level
from labelsure._cli.models import fitted
from labelsure._cli.writing import require_new_output
from labelsure._policy.policy import Policy, served


def run(arguments: Namespace) -> None:
    require_new_output(arguments.output, arguments.model, arguments.levels)
    held, model = fitted(arguments)
    if isinstance(held, Policy):
        served(held, significance(arguments, model))  # It refuses another level.
        if arguments.review not in (None, held.review):
            raise ValueError("This policy has its own level, so leave --review out.")
    if not isinstance(held := with_level(arguments, held), Policy):
        raise ValueError(
            f"{arguments.model} is not a policy, so it has no level. Give one with --significance, "
            "or for selection with --review."
        )
    held.to_onnx(arguments.output)
    text = f"Saved {arguments.output}.{promise_of(held)}"
    print(json.dumps({"graph": arguments.output}) if arguments.json else text)
