list_store | gzip | base64 -w0
