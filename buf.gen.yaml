# Types only: protobufjs does the encoding, from the .proto files themselves.
version: v2
clean: true
plugins:
  - local: node_modules/.bin/protoc-gen-ts_proto
    out: lib/contracts/generated
    opt:
      - onlyTypes=true
      - stringEnums=true
      - enumsAsLiterals=true
      - unrecognizedEnum=false
      - exportCommonSymbols=false
      - importSuffix=.js
      - useAsyncIterable=true
      - useAbortSignal=true
      - lowerCaseServiceMethods=true
