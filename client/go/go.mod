module anelm

go 1.26.0

require (
	connectrpc.com/connect v1.21.1
	github.com/google/jsonschema-go v0.4.4
	golang.org/x/sys v0.51.0
	google.golang.org/protobuf v1.36.12
)
