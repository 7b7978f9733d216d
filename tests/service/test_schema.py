"""Schemathesis makes valid and invalid requests from /openapi.json. None may get a 5xx, or an answer off the schema."""

import pytest
from hypothesis import HealthCheck, Phase, given, settings

from tests.support import sweeps

pytestmark = pytest.mark.slow


def test_no_request_gets_a_5xx(either_database, served):
    import schemathesis
    from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

    served.job("POST", "plans", json={"files": {"hooli": {"hosts": "gpu10"}}})
    served.worker.check()
    schema = schemathesis.openapi.from_asgi("/openapi.json", served.app)
    headers = {"Authorization": f"Bearer {served.token('admin')}"}
    checks = [schemathesis.checks.not_a_server_error, status_code_conformance, response_schema_conformance]
    operations = [result.ok() for result in schema.get_all_operations()]
    modes = list(schemathesis.GenerationMode)
    if not sweeps.whole:
        operations = operations[either_database == "sqlite" :: 2]
    statuses = []

    def send(case):
        statuses.append(case.call_and_validate(headers=headers, checks=checks).status_code)

    usual = settings(max_examples=50 if sweeps.whole else 3, derandomize=True, database=None, deadline=None)
    quick = settings(usual, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
    for operation in operations:
        takes_input = operation.body or operation.query or operation.path_parameters
        for mode in modes if takes_input else modes[:1]:
            quick(given(operation.as_strategy(generation_mode=mode))(lambda case: send(case)))()

    # The requests got past the token. A small sample may have no change that is accepted.
    assert {200, 422} <= set(statuses)
    assert 202 in statuses or not sweeps.whole
    served.worker.drain()
    assert served.get("jobs", state="failed")["items"] == []
