version: 0.1
log:
  level: warn
  # Every node's proxy checks the registry every few seconds.
  accesslog: { disabled: true }
storage:
  filesystem: { rootdirectory: "@FOLDER@" }
# Last, because init-registry.sh adds TLS to it.
http:
  addr: "@ADDRESS@"
