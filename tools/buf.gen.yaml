# Paths are relative to the repository's root, where tools/generate runs buf.
version: v2
inputs:
  - directory: internal/protocol/wire
  - directory: driver/study/studypb
plugins:
  - local: [go, -C, tools, tool, protoc-gen-go]
    out: .
    opt: module=github.com/copse/copse
  - local: [go, -C, tools, tool, protoc-gen-connect-go]
    out: .
    opt: module=github.com/copse/copse
