# Paths are relative to the repository's root, where tools/generate runs buf.
version: v2
inputs:
  - directory: internal/wire
plugins:
  - local: [go, -C, tools, tool, protoc-gen-go]
    out: internal/wire
    opt: paths=source_relative
  - local: [go, -C, tools, tool, protoc-gen-connect-go]
    out: internal/wire
    opt: paths=source_relative
