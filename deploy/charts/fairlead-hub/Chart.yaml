apiVersion: v2
name: fairlead-hub
description: Fairlead's hub, which schedules Bundles and serves agents
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
