apiVersion: v2
name: slipway
description: Slipway's services and a three-node NATS. One release to a namespace.
type: application
version: 0.1.0
appVersion: 0.1.0
