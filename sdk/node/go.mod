// This keeps Go files in node_modules out of the main module's ./... pattern.
module github.com/egressbox/egressbox/sdk/node
