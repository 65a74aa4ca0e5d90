"""Keeps generated requests on loopback, and directs them to an existing endpoint and delivery."""

import os
import re

import schemathesis


@schemathesis.hook
def before_call(context, case, **_):
    if isinstance(case.body, dict) and isinstance(case.body.get("url"), str):
        case.body["url"] = os.environ["RECEIVER_URL"]
    path_parameters = case.path_parameters or {}
    is_well_formed = re.fullmatch("wh_[0-9a-f]{32}", str(path_parameters.get("webhook_id")))
    if is_well_formed and case.meta.phase.name != "stateful" and case.method != "DELETE":
        path_parameters["webhook_id"] = os.environ["WEBHOOK_ID"]


@schemathesis.hook
def before_load_schema(context, document):
    for operation in (operation for path in document["paths"].values() for operation in path.values()):
        operation["parameters"] = [entry for entry in operation["parameters"] if entry["name"] != "X-Org-Id"]
