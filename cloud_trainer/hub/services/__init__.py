"""The gRPC services that proto/diascreen/v1 describes, one a file."""
