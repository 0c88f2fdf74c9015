"""What the deployment tests share: values for the chart, and the real parsers of the commands."""

import subprocess

import typer.main
import yaml

from streamfuse.cli.app import app
from tests.support.programs import DEPLOY, program

CHART = DEPLOY / "helm" / "streamfuse"

LEAST = {"matchers": ["face", "finger"]}
MOST = {
    "matchers": ["face: 2D", "007"],
    "name": "gate: north",
    "secretName": "tokens",
    "tlsSecretName": "certificate",
    "image": {"repository": "own/streamfuse", "tag": 7, "pullSecrets": [{"name": "pull"}]},
    "config": 'normalizer = "wscore"\n[matchers.007]\nweight = 2\n',
    "extraArgs": ["--retention-days=30"],
    "extraEnv": [{"name": "STREAMFUSE_ACTOR_DEADLINE", "value": "30"}],
    "plugins": {"packages": ["own-plugin==1.2"], "files": {"own.py": "STREAMFUSE_API = 1\n"}},
    "driver": {"storage": {"className": "fast"}},
    "workers": {"replicas": 3, "actors": 4},
    "nodeSelector": {"pool": "biometrics"},
    "tolerations": [{"key": "dedicated", "operator": "Exists"}],
}
CLUSTER = {"cluster": {"secretName": "stores", "out": "s3://bucket/gate?region=eu-west-1"}}


def helm(*arguments, values, chart=CHART):
    command = [program("helm"), *arguments, chart, "--values=-"]
    return subprocess.run(command, input=yaml.dump(values), capture_output=True, text=True)


def parsed(command, arguments):
    """What the real command makes of them. An unknown flag or a bad value raises."""
    return command.make_context(command.name, list(arguments)).params


def served(arguments):
    script, head, *options = arguments
    assert script == "serve-on-ray"
    return parsed(typer.main.get_command(app).commands["serve"], ["--address", head, *options])
