"""Checks the deployer's policy against AWS's own data, which cfn-lint carries. Arguments: POLICY TEMPLATE."""

import json
import re
import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase
from importlib.resources import files
from pathlib import Path
from typing import Any

from cfnlint.decode import cfn_yaml

DATA = files("cfnlint") / "data"
# What CloudFormation's handlers need only for features that the template does not use.
UNUSED = re.compile(
    r"iam:(PassRole|GetRole|ListRoles)|rds:(AddRoleTo|RemoveRoleFrom).*"
    r"|rds:(En|Dis)able(HttpEndpoint|InternetAccessGateway|VpcNetworking)"
    r"|rds:.*(AutomatedBackups.*|PointInTime|ReadReplica|FromGlobalCluster|FromDBSnapshot|CreateDBSnapshot)"
    r"|ec2:(UpdateSecurityGroupRuleDescriptions.*|(Modify|Reset)SecurityGroupAttribute)"
    r"|secretsmanager:(ReplicateSecretToRegions|RemoveRegionsFromReplication)"
    r"|vpc-lattice:.*|vpce:AllowMultiRegion"
)
HANDLERS = ("create", "read", "update", "delete")
# deploy and destroy read these through Cloud Control, which calls their handlers with the caller's credentials.
READ = {"AWS::EC2::Subnet": ("read",), "AWS::EC2::NetworkInterface": ("read", "list")}


def load(path: str) -> Any:
    return json.loads((DATA / path).read_text())


def unknown_actions(statements: list[dict[str, Any]]) -> Iterator[str]:
    services = load("AdditionalSpecs/Policies.json")
    for statement in statements:
        for action in statement["Action"]:
            service, name = action.lower().split(":")
            known = [about for other, about in services[service]["Actions"].items() if fnmatchcase(other, name)]
            if not known:
                yield f"{action} is no action"
            elif statement["Resource"] != ["*"] and not any(about.get("Resources") for about in known):
                yield f"{action} cannot be narrowed to a resource"


def missing_permissions(allowed: set[str], template: Path) -> Iterator[str]:
    made = {resource["Type"] for resource in cfn_yaml.load(str(template))["Resources"].values()}
    versions = load("schemas/providers/us-east-1.json")
    for kind, handlers in (dict.fromkeys(made, HANDLERS) | READ).items():
        schema = load(f"schemas/resources/{versions[kind]}.json")
        needed = {action for handler in handlers for action in schema["handlers"][handler]["permissions"]}
        lacking = (action for action in needed if not any(fnmatchcase(action, pattern) for pattern in allowed))
        yield from (f"{kind} needs {action}" for action in lacking if not UNUSED.fullmatch(action))
        # The policy knows the stack's resources by a tag, which they must have from the start.
        if not (schema["tagging"]["tagOnCreate"] and schema["tagging"]["cloudFormationSystemTags"]):
            yield f"{kind} is not tagged as it is created"


if __name__ == "__main__":
    statements = json.loads(Path(sys.argv[1]).read_text())["Statement"]
    allowed = {action for statement in statements for action in statement["Action"]}
    problems = [*unknown_actions(statements), *missing_permissions(allowed, Path(sys.argv[2]))]
    sys.exit("\n".join(problems) or None)
