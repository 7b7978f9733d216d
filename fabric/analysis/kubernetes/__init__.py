"""Who reaches whom inside a Kubernetes cluster: by rights, by nodes, by the pod network and by attachments."""

from fabric.analysis.flows import Flows
from fabric.analysis.kubernetes import attachments, placement, rights, traffic
from fabric.analysis.kubernetes.survey import Survey, Tenancy
from fabric.analysis.parties import Parties
from fabric.model.cluster import Cluster


def add_cluster(flows: Flows, parties: Parties, cluster: Cluster, tenancy: Tenancy) -> Survey:
    survey = Survey(flows, parties, cluster, tenancy)
    rights.add(survey)
    attachments.add(survey)
    # Inside a cluster of its own, a tenant may do as it likes.
    if tenancy.sole is None:
        placement.add(survey)
        traffic.add(survey)
    placement.add_control_plane(survey)
    return survey
