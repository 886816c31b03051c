import pytest

from simest.study import Replicator, Study


@pytest.fixture
def design():
    return {"subjects": 12, "doses": [{"time": 0, "amount": 500}], "samples": [0.5, 1, 2, 4, 8, 24]}


@pytest.fixture
def study(design):
    """Makes a small study of the one-compartment oral model, with these keys replaced."""
    return lambda **keys: Study(**{"model": "oral1", "design": design, "replicates": 2} | keys)


@pytest.fixture
def run():
    """Returns a whole study's tables as DataFrames."""

    def tables(study):
        jobs = [(study.scenario(k), range(study.replicates), study.fit_names) for k in range(study.scenario_count)]
        result = Replicator(study).run(jobs)
        assert {name: table.schema for name, table in result.items()} == study.schemas
        return {name: table.to_pandas() for name, table in result.items()}

    return tables


@pytest.fixture
def replay():
    return lambda study, fit="full", replicate=0: Replicator(study).rebuild(study.scenario(0), replicate, fit)
