from ptxgen.workflows.execute import job_for
from ptxgen.workflows.spec import generate_all


def kernels(family, arch="sm_90a", **keys):
    return generate_all({"version": 1, "arch": arch, "kernel": [{"name": "k", "family": family, **keys}]})


def kernel(family, arch="sm_90a", **keys):
    (only,) = kernels(family, arch, **keys)
    return only


def job(generated, backend):
    return job_for(generated, generated.build(), backend)


def check(generated, backend):
    return generated.family.check(job(generated, backend))
