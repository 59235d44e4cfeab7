"""Applies a Clusterfile and follows the operation: apply.py HOST:PORT CA-FILE CLUSTERFILE"""

import os
import sys
import uuid

import grpc
from slipway.v1 import cluster_service_pb2, cluster_service_pb2_grpc, operation_pb2, operation_pb2_grpc

address, ca_file, path = sys.argv[1:]
with open(ca_file, "rb") as ca, open(path, "rb") as file:
    credentials = grpc.composite_channel_credentials(
        grpc.ssl_channel_credentials(ca.read()),
        grpc.access_token_call_credentials(os.environ["SLIPWAY_TOKEN"]),
    )
    clusterfile = cluster_service_pb2.Clusterfile(name=path, content=file.read())

with grpc.secure_channel(address, credentials) as channel:
    request = cluster_service_pb2.ApplyRequest(request_id=str(uuid.uuid4()), clusterfile=clusterfile)
    operation = cluster_service_pb2_grpc.ClusterServiceStub(channel).Apply(request).operation
    operations = operation_pb2_grpc.OperationServiceStub(channel)
    for update in operations.WatchOperation(operation_pb2.WatchOperationRequest(id=operation.id)):
        if update.HasField("event"):
            event = update.event
            print(operation_pb2.EventType.Name(event.type), event.host, event.phase, flush=True)

sys.exit(0 if event.state == operation_pb2.OPERATION_STATE_SUCCEEDED else 1)
