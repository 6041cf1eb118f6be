version: v2
clean: true
managed:
  enabled: true
  override:
    - file_option: go_package
      value: anelm/anelmv1;anelmv1
inputs:
  - directory: ../../proto
    paths: [../../proto/anelm]
plugins:
  - local: [go, run, google.golang.org/protobuf/cmd/protoc-gen-go]
    out: anelmv1
    opt: module=anelm/anelmv1
