version: v2
lint:
  use: [STANDARD, COMMENTS]
  # gRPC's own health protocol: its names are not ours to choose.
  ignore: [grpc]
breaking:
  use: [FILE]
